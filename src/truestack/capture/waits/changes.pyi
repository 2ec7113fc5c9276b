from enum import IntEnum

class Kind(IntEnum):
    FOUND = ...
    SAMPLED = ...

class Switches:
    """A source of the kernel's records of context switches."""
