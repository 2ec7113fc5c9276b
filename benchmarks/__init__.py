"""Measurements of truestack beside its peers. Run `python -m benchmarks --help`."""
