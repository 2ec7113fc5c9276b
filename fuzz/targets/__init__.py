"""A module for each kind of input. `fuzz.catalog` lists their targets."""
