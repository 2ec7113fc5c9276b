"""Code as the stack walk sees it, and the events by which a JIT places it in memory."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

from truestack.model.frames import Frame
from truestack.model.profile import End
from truestack.model.reasons import Reason
from truestack.model.rules import Rule


class CodeAddress(NamedTuple):
    """An address that a walk came to: a pc, or a return address."""

    value: int
    is_return: bool
    # It is from a chain that the kernel made by following frame pointers.
    in_chain: bool = False

    @property
    def instruction(self) -> int:
        """A byte of the instruction being run. A call may be the last one of its function."""
        return self.value - self.is_return


class Slot(NamedTuple):
    """A word of a frame, by its distance from the frame pointer."""

    offset: int
    # The bits that matter. Frames that agree in these are decoded once.
    mask: int = 2**64 - 1
    # It counts from the stack pointer instead, as the arguments of a call do.
    from_sp: bool = False


class InterpreterFrame(NamedTuple):
    """What the walk must keep of a frame that runs bytecode, to learn which.

    `decode` is given the slots and then the registers, with None for each that is not known. It
    returns guesses at a bytecode pointer and an offset, best first, for `Runtime.bytecode_at`;
    or the code that it has found itself; or None if the frame is named by its own address. So is
    one whose slots have yet to be pushed.
    """

    slots: tuple[Slot, ...]
    # By DWARF number. They are known only where the sample hit a `handler` that this frame called.
    registers: tuple[int, ...]
    decode: "Callable[..., Sequence[tuple[int, int]] | FoundCode | None]"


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
    interpreter: InterpreterFrame | None = None
    # The frame works for its caller, whose `interpreter` may keep this frame's registers.
    handler: bool = False
    # Is taken instead, if the rule does not lead to known code.
    otherwise: "Step | None" = None


class Code(ABC):
    """A function, a stub, a piece of bytecode or a whole binary.

    The walk asks for a `step`. The `frames` are asked for later, and only where a stack has them,
    so what is costly or needs other files belongs there.
    """

    __slots__ = ()

    # Its runtime never frees or moves it, so no other code can take its place.
    is_permanent: ClassVar[bool] = False
    # It only names an interpreter's frame, so a sample that has read those frames leaves it out.
    stands_for_described: ClassVar[bool] = False

    @property
    def is_only_a_label(self) -> bool:
        """What its runtime finds at the same address, when asked, is better."""
        return False

    def is_entered_by_return(self, offset: int) -> bool:
        """Whether a function starts here, and its runtime makes up return addresses for that."""
        return False

    @abstractmethod
    def frames(self, offset: int) -> Sequence[Frame]:
        """The function at an offset and those that it was inlined into, innermost first."""

    @abstractmethod
    def step(self, offset: int, interrupted: bool) -> Step:
        """`interrupted` is false where the offset lies in a call that has yet to return."""


class BytecodePlace(NamedTuple):
    """It is taken to hold until other bytecode is loaded at `start`, or that is freed."""

    # The address at which `code` was loaded.
    start: int
    code: Code
    offset: int
    # When it was made, for bytecode that its runtime finds without a load. 0 is the oldest.
    date: int = 0


class FoundCode(NamedTuple):
    """What a runtime finds when it is asked. It holds until the next `FoundCodeExpired`."""

    code: Code
    offset: int
    doubt: Reason | None = None
    # Is shown the words of each frame there, and may find better.
    witness: InterpreterFrame | None = None
    # It holds for this one frame, since the same words may soon mean something else.
    is_fleeting: bool = False


class FoundCodeExpired(NamedTuple):
    time: int
    # Where nothing was found is asked again too, and no longer waits for a late announcement.
    misses_too: bool = False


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
    # Machine code that has taken the place stays.
    only_bytecode: bool = False


class CodeOutdated(NamedTuple):
    """A source has stopped telling of new code, so what was placed before may have been replaced.

    From `time` on, frames named from that code are unsure, for this `reason`.
    """

    time: int
    reason: Reason
    # Another source still tells of machine code.
    only_bytecode: bool = False
    # The name of the source that has stopped, if it is not the one that says so.
    source: str | None = None


class MoreToRead(NamedTuple):
    """Stands for the rest of a long source, which is read when the replay has come this far."""

    time: int
    read: Callable[[], "list[CodeEvent]"]


CodeEvent = (
    CodeLoaded
    | BytecodeLoaded
    | CodeMoved
    | CodeFreed
    | CodeOutdated
    | FoundCodeExpired
    | MoreToRead
)
