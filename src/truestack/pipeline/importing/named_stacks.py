"""What the formats that hold names, not addresses, have in common."""

import re
from collections.abc import Sequence

from truestack.model.frames import (
    GARBAGE_COLLECTOR,
    IDLE,
    PROGRAM,
    TRUNCATED,
    UNRESOLVED,
    Frame,
    Kind,
)

MAX_DEPTH = 1 << 20
MARKERS = {
    frame.function.name: frame
    for frame in (GARBAGE_COLLECTOR, IDLE, PROGRAM, TRUNCATED, UNRESOLVED)
}
# Exports that have no room for a doubt put this name before the frame.
UNSURE_MARK = "(unsure)"
MARKED_UNSURE = "the imported file marks it as unsure"

_THREAD_ENTRY = re.compile(
    r"_start|_dl_start_user|__libc_(?:start_main\w*|start_call_main|init)|(?:__GI_)?_*clone3?"
    r"|_*start_thread|thread_start|runtime\.goexit(?:\.abi0)?"
    r"|ret_from_fork(?:_asm)?|(?:secondary|common)_startup_64\w*|__(?:primary|secondary)_switched"
)


def starts_at_entry(frames: Sequence[Frame]) -> bool:
    """Whether a stack, root first, starts where a thread does.

    One frame may come before that: a thread's name, or `_start` in a binary without symbols.
    """
    # A script may have a `clone` or a `start_thread` of its own.
    return any(
        frame.function.kind in (Kind.NATIVE, Kind.KERNEL)
        and _THREAD_ENTRY.fullmatch(frame.function.name)
        for frame in frames[:2]
    )
