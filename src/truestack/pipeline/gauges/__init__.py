"""Reads memory and collections as a recording goes, and makes them into a window's rows."""
