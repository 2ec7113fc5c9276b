"""Continuous profiles: windows that many hosts write to one place, and what reads them."""
