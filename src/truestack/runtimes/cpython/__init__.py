"""CPython 3.12 and later, through the trampolines that it makes for perf."""
