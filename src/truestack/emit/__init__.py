"""The library with which a JIT makes itself profilable."""
