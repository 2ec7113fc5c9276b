"""What the formats that hold names, not addresses, have in common."""

from collections.abc import Sequence

from truestack.model.frames import (
    GARBAGE_COLLECTOR,
    IDLE,
    OUTSIDE_HEAP,
    PROGRAM,
    SHORT_WAITS,
    TRUNCATED,
    UNRESOLVED,
    UNSEEN_WAIT,
    Frame,
)
from truestack.model.profile import End
from truestack.model.thread_entries import thread_entry
from truestack.pipeline.naming import UNKNOWN_CODE

MAX_DEPTH = 1 << 20
# Frames that their names alone tell, with their doubts.
MARKERS = {
    frame.function.name: frame
    for frame in (
        GARBAGE_COLLECTOR,
        IDLE,
        OUTSIDE_HEAP,
        PROGRAM,
        SHORT_WAITS,
        TRUNCATED,
        UNKNOWN_CODE,
        UNRESOLVED,
        UNSEEN_WAIT,
    )
}
ENDS = {end.label: end for end in End}
# Exports that have no room for a doubt, or for an await, put these names before the frame.
UNSURE_MARK, ASYNC_MARK = "(unsure)", "(async)"


def starts_at_entry(frames: Sequence[Frame]) -> bool:
    """Whether a stack, root first, starts where a thread does.

    One frame may come before that: a thread's name, or `_start` in a binary without symbols.
    """
    return any(thread_entry(frame.function) for frame in frames[:2])
