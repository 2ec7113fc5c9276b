"""CPython 3.12 and later, through the trampolines of our agent, or its own for perf."""
