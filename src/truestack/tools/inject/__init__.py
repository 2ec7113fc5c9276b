"""Adds the code of jitdumps to a perf.data."""
