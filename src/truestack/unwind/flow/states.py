"""What the analyser says of code."""

from enum import Enum, IntEnum, auto
from typing import TYPE_CHECKING, Final, Literal, NamedTuple

from truestack.arch import Architecture
from truestack.model.rules import Saved, Where

if TYPE_CHECKING:
    from truestack.unwind.flow.analyser import FrameFacts

WORD = 8

# The two values that the analyser follows through registers and slots, besides stack addresses.
RETURN_ADDRESS: Final = "return address"
CALLER_FP: Final = "caller's fp"
Tracked = Literal["return address", "caller's fp"]


class Control(IntEnum):
    """Where an instruction leads. `Flow` in instruction.pxi has the same numbers."""

    NEXT = 0
    PADDING = 1
    BRANCH = 2
    JUMP = 3
    CALL = 4
    INDIRECT_JUMP = 5
    RETURN = 6
    TRAP = 7


class Decoded(NamedTuple):
    size: int
    control: Control
    # Of a branch or a direct jump, as an offset that may lie outside the code.
    target: int | None
    # The general registers that it writes, by DWARF number.
    written: set[int]
    # Base register, offset and size of what it stores at a fixed distance from a register.
    stores: list[tuple[int, int, int]]


class Reached(NamedTuple):
    """An instruction that some path reaches, and what is known before it."""

    size: int
    control: Control
    facts: "FrameFacts"


class Shape(Enum):
    """What code shows itself to be, when it is followed from its first byte as if just called."""

    FRAMED_FUNCTION = auto()
    FRAMELESS_FUNCTION = auto()
    # It runs or branches off its end, or returns from a frame that it did not build.
    PART_OF_A_FUNCTION = auto()
    # It leaves only by jumps, as both a stub and a basic block do.
    UNCLEAR = auto()


class FrameState(NamedTuple):
    """The frame just before an instruction runs.

    Unless it is `inferred`, it holds on every path from the entry. One of `sp`, `fp` and
    `other_base` locates the CFA. What is not known is said to be lost, and never guessed.
    """

    # CFA = sp + this, and CFA = fp + this. None where the register says nothing of the CFA.
    sp: int | None
    fp: int | None
    # Each is AT_CFA_OFFSET, IN_REGISTER (perhaps its own) or, when lost, UNDEFINED.
    caller_fp: Saved
    return_address: Saved
    # False after sp moved by an amount known only at run time. The places above are still right,
    # but the CFA is not the caller's sp, so only a caller with a frame pointer can be unwound.
    exact: bool = True
    # No path from an entry proves this state: it is the one that fits the code around it.
    inferred: bool = False
    # A register and its distance to the CFA, for when neither sp nor fp has one.
    other_base: tuple[int, int] | None = None

    @property
    def lost(self) -> bool:
        return Where.UNDEFINED in (self.return_address.where, self.caller_fp.where)


def entry_state(arch: Architecture) -> FrameState:
    """At the first instruction of a function that was called."""
    column = arch.return_column
    return FrameState(
        sp=arch.entry_cfa_offset,
        fp=None,
        caller_fp=Saved(arch.fp, Where.IN_REGISTER, arch.fp),
        return_address=Saved(column, Where.AT_CFA_OFFSET, -WORD)
        if arch.entry_cfa_offset
        else Saved(column, Where.IN_REGISTER, column),
    )


def framed_state(arch: Architecture) -> FrameState:
    """With fp pointing at the caller's fp, and the return address above that."""
    return FrameState(
        sp=None,
        fp=2 * WORD,
        caller_fp=Saved(arch.fp, Where.AT_CFA_OFFSET, -2 * WORD),
        return_address=Saved(arch.return_column, Where.AT_CFA_OFFSET, -WORD),
    )
