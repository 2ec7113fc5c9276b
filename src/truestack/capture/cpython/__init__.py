"""Reads CPython's frames from the memory of a thread that is stopped or asleep."""
