"""Describes the code that llvmlite, and so Numba, compiles. Neither is imported until asked for."""
