"""A profiler for JIT-compiled programs whose stacks are true, or say where they stop being sure."""

__version__ = "0.1.0"
