"""What an instruction does, reduced to the little that bears on finding the caller."""

from enum import Enum, auto
from typing import NamedTuple

# Holds a value on its way from memory to memory. No architecture has a register of this number.
TRANSIT = -1
WORD = 8


class Copy(NamedTuple):
    """target = source + offset"""

    target: int
    source: int
    offset: int = 0


class Load(NamedTuple):
    """target = the word at base + offset"""

    target: int
    base: int
    offset: int


class Store(NamedTuple):
    """Writes `size` bytes at base + offset. `source` is None unless a whole register is written."""

    source: int | None
    base: int
    offset: int
    size: int = WORD


class IndexedStore(NamedTuple):
    """Writes at a distance from `base` that is only known at run time."""

    base: int


class Clobber(NamedTuple):
    target: int


Effect = Copy | Load | Store | IndexedStore | Clobber


class Control(Enum):
    NEXT = auto()
    PADDING = auto()
    CALL = auto()
    BRANCH = auto()
    JUMP = auto()
    INDIRECT_JUMP = auto()
    RETURN = auto()
    TRAP = auto()


GOES_ON = (Control.NEXT, Control.PADDING, Control.BRANCH)
HAS_TARGET = (Control.BRANCH, Control.JUMP)


class Action(NamedTuple):
    control: Control
    effects: tuple[Effect, ...] = ()
    # Where a branch or a direct jump goes, as an offset that may lie outside the code.
    target: int = 0
