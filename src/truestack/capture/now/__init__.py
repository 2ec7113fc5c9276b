"""Copies the registers and the whole stack of every thread once, whether it runs or waits."""
