"""Fuzzes the parsers and the compiled core under sanitizers: `python -m fuzz --help`."""
