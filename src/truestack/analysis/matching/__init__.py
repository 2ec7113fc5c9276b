"""Finds the same function in two runs, whose code may have been edited, moved or rebuilt."""
