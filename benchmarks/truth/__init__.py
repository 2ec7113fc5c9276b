"""How often a profiler shows the true path of calls, on programs whose call graph is known."""
