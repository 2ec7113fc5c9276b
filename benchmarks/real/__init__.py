"""How often a profiler shows the stack that V8 itself reports, in real programs."""
