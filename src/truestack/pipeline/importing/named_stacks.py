"""What the formats that hold names, not addresses, have in common."""

from collections.abc import Sequence

from truestack.model.frames import (
    GARBAGE_COLLECTOR,
    IDLE,
    PROGRAM,
    TRUNCATED,
    UNRESOLVED,
    Frame,
)
from truestack.model.thread_entries import thread_entry

MAX_DEPTH = 1 << 20
MARKERS = {
    frame.function.name: frame
    for frame in (GARBAGE_COLLECTOR, IDLE, PROGRAM, TRUNCATED, UNRESOLVED)
}
# Exports that have no room for a doubt put this name before the frame.
UNSURE_MARK = "(unsure)"


def starts_at_entry(frames: Sequence[Frame]) -> bool:
    """Whether a stack, root first, starts where a thread does.

    One frame may come before that: a thread's name, or `_start` in a binary without symbols.
    """
    return any(thread_entry(frame.function) for frame in frames[:2])
