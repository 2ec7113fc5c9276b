"""Gives up on work that hangs in the kernel, which no signal but SIGKILL would interrupt."""

import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from truestack.capture import procfs

_T = TypeVar("_T")

_TURN_SECONDS = 0.25
# Without running once. An ordinary sleep may be a wait for the process that indexes DWARF.
_MOST_SECONDS_UNINTERRUPTIBLE, _MOST_SECONDS_ASLEEP = 3.0, 60.0


def unless_it_hangs(work: Callable[[], _T]) -> _T | None:
    """A thread that hangs is left behind, and ends with this process."""
    outcomes: queue.SimpleQueue[tuple[_T] | BaseException] = queue.SimpleQueue()

    def run() -> None:
        try:
            outcomes.put((work(),))
        except BaseException as failure:
            outcomes.put(failure)

    worker = threading.Thread(target=run, name="truestack-stacks", daemon=True)
    worker.start()
    seen, still_seconds = dict[str, str](), 0.0
    while True:
        with suppress(queue.Empty):
            outcome = outcomes.get(timeout=_TURN_SECONDS)
            break
        now = procfs.status(worker.native_id or 0, "State", "voluntary_ctxt")
        state = now.get("State", "R")[0]
        still_seconds = still_seconds + _TURN_SECONDS if now == seen and state != "R" else 0
        seen = now
        if still_seconds >= (
            _MOST_SECONDS_UNINTERRUPTIBLE if state == "D" else _MOST_SECONDS_ASLEEP
        ):
            return None
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome[0]
