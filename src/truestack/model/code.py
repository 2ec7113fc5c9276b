"""Code as the stack walk sees it, and the events by which a JIT places it in memory."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

from truestack.model.frames import Frame
from truestack.model.profile import End
from truestack.model.rules import Rule


class InterpreterSlots(NamedTuple):
    """Where an interpreter's frame keeps the bytecode that it runs, and the offset in it."""

    # Distances from the frame pointer. The interpreter builds other frames too, whose `context`
    # is an even number.
    context: int
    bytecode: int
    offset: int
    offset_shift: int
    # While a handler runs, the offset's slot is stale and these registers are current.
    bytecode_register: int
    offset_register: int


class Step(NamedTuple):
    """How the walk goes on from a frame."""

    rule: Rule | None
    # Why the walk ends here, when there is no rule.
    end: End = End.NO_UNWIND_INFO
    # Nothing promises that the rule holds, so it counts only if it leads to known code.
    guessed: bool = False
    # The rule leaves out registers other than sp, fp and pc, so their values are lost.
    partial: bool = False
    # The rule passes over a caller that cannot be identified.
    skips_caller: bool = False
    # The rule counts from an earlier sp, which is kept below the stack copy and must be sought.
    seeks_saved_sp: bool = False
    # The frame runs bytecode, which names it.
    interpreter: InterpreterSlots | None = None
    # The frame is a bytecode handler, working for the interpreter's frame above it.
    handler: bool = False
    # Is taken instead, if the rule does not lead to known code.
    otherwise: "Step | None" = None


class Code(ABC):
    """A function, a stub, a piece of bytecode or a whole binary."""

    __slots__ = ()

    # Its runtime never frees or moves it, so no other code can take its place.
    is_permanent: ClassVar[bool] = False

    def is_entered_by_return(self, offset: int) -> bool:
        """Whether a function starts here, and its runtime makes up return addresses for that."""
        return False

    @abstractmethod
    def frames(self, offset: int) -> Sequence[Frame]:
        """The function at an offset and those that it was inlined into, innermost first."""

    @abstractmethod
    def step(self, offset: int, interrupted: bool) -> Step:
        """`interrupted` is false where the offset lies in a call that has yet to return."""


class CodeLoaded(NamedTuple):
    time: int
    start: int
    size: int
    code: Code
    # The runtime may run this code for a while before it says so.
    announced_late: bool = False


class BytecodeLoaded(NamedTuple):
    time: int
    start: int
    size: int
    code: Code


class CodeMoved(NamedTuple):
    time: int
    start: int
    destination: int


class CodeFreed(NamedTuple):
    time: int
    start: int


class CodeOutdated(NamedTuple):
    """A source has stopped telling of new code, so what was placed before may have been replaced.

    From `time` on, frames named from that code are unsure, for this `reason`.
    """

    time: int
    reason: str
    # Another source still tells of machine code.
    only_bytecode: bool = False
    # The name of the source that has stopped, if it is not the one that says so.
    source: str | None = None


class MoreToRead(NamedTuple):
    """Stands for the rest of a long source, which is read when the replay has come this far."""

    time: int
    read: Callable[[], "list[CodeEvent]"]


CodeEvent = CodeLoaded | BytecodeLoaded | CodeMoved | CodeFreed | CodeOutdated | MoreToRead
