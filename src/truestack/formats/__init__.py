"""Bytes to records and back, with no policy."""
