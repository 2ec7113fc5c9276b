"""Other tools' formats: a module for each, listed in `catalog`."""
