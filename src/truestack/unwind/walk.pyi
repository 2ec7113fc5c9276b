from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.arch import Architecture
from truestack.model.code import Code, CodeAddress, Step
from truestack.model.events import StackExtent, StackRead
from truestack.model.frames import Frame
from truestack.model.reasons import Reason
from truestack.model.stack_tree import StackTree

class Location:
    """A place in some code, and the step that leaves it: what a walk's stacks are made of.

    The walk reads only the step. The rest is for naming, which comes later. Once `frames` is set,
    `code` is dropped, so that no window keeps dead code alive.
    """

    code: Code | None
    offset: int
    # Innermost first, with `doubt` and `caller_doubt` applied.
    frames: Sequence[Frame] | None
    # Why all of its frames are unsure, and why the outermost one is.
    doubt: Reason | None
    caller_doubt: Reason | None
    # A time and a reason, learned afterwards: it is unsure in the samples from then on.
    late_doubt: tuple[int, Reason] | None
    # The name of the source that placed its code, and when. Without one it is in a binary, and
    # any number of processes may share it.
    source: str | None
    date: int | None
    # Its code has left its address, so no later walk yields it.
    is_stale: bool
    # As that of its code.
    stands_for_described: bool
    # It stands for that location in the joined part of a stack, and has no frames of its own.
    @property
    def joined_from(self) -> Location | None: ...
    def __init__(self, code: Code | None, offset: int, step: Step | None = None) -> None: ...

class LocationTable:
    """The locations that walks have met in one address space, so that Python sees each once.

    Its owner must `drop` every range whose code changes.
    """

    # No sample that has been walked here, or is being walked, is later than this.
    walked_until: int
    size: int

    def __init__(
        self,
        locate: Callable[[CodeAddress], Location | None],
        locate_interpreted: Callable[[Sequence[tuple[int, int]]], Location | None] | None = None,
        locate_described: Callable[[bytes, bool], Location] | None = None,
    ) -> None:
        """`locate` gives None where there is no code, and a location with a step elsewhere.

        `locate_interpreted` is given what an `InterpreterFrame` decoded. Its answer holds until
        it is marked stale. `locate_described` is given the description of a frame that was read
        from memory, and whether its place among the native frames is known.
        """

    def drop(self, start: int, end: int) -> list[Location]: ...
    def forget_frames(self) -> None:
        """Makes the walk decode the words of each frame again, even those that it has met."""

    def clear(self) -> None: ...

class SampleQueue:
    """One process's samples, which are walked a few at a time, between changes of its code."""

    data: bytes | memoryview
    # None once all have been walked.
    next_time: int | None

    def __init__(self, rows: NDArray[np.void], data: bytes | memoryview) -> None:
        """`rows` are of `RAW_SAMPLE`, in order of time."""

# `time`, `weight_ns`, `tid` and `event` of a raw sample; its `process`, `stack` and `end`.
WALKED_SAMPLE: np.dtype[np.void]

class Walked(NamedTuple):
    samples: NDArray[np.void]
    # Its "frames" are indices into `locations`.
    stacks: StackTree
    locations: list[Location]

class Walker:
    """Walks samples, and keeps the results until they are taken. It knows no runtime or name."""

    # Those in the stacks so far, in the order in which they were first met.
    locations: list[Location]

    def __init__(
        self,
        arch: Architecture,
        kernel: LocationTable,
        *,
        truncated: Location,
        unresolved: Location,
        unknown: Location,
    ) -> None: ...
    def walk(self, queue: SampleQueue, until: int, table: LocationTable, process: int) -> None:
        """Takes from the queue the samples before a time. `process` is only passed on."""

    def has_met(self, location: Location) -> bool: ...
    def add_stack_reads(self, reads: Sequence[StackRead]) -> None:
        """Give them before the samples that they follow are walked."""

    def forget_stack_reads(self, before: int) -> None: ...
    def take_extents(self) -> dict[int, StackExtent]:
        """By tid, for the threads that were cut or read since the last call, in this window."""

    def glimpse(self) -> Walked:
        """Some or all of the samples since the last glimpse, which stay to be taken.

        One that waits to be joined has a negative stack.
        """

    def take(self) -> Walked:
        """All that was walked since the last call. No stack is joined across it."""
