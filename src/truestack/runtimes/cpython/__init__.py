"""CPython: frames that a sampler has read from memory, and the trampolines of 3.12 and later."""
