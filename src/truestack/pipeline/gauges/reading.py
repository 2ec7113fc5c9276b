"""Takes readings on a thread of their own, since one batch may keep the replay busy for seconds."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from truestack.capture.pace import Pace

_LONGEST_INTERVAL_SECONDS = 2.0
# With many processes, readings come less often, so as to take no more than a hundredth of a core.
_INTERVAL_FOR_ITS_COST = 100


@contextmanager
def reading_steadily(read: Callable[[], None], pace: Pace) -> Iterator[None]:
    """What the thread raises is raised as the block ends."""
    stop, failures = threading.Event(), list[Exception]()

    def run() -> None:
        interval, last_cost = pace.idle_seconds, 0.0
        try:
            while not stop.wait(interval):
                began = time.thread_time()
                read()
                # The lesser of two, since a new heap makes one reading dear.
                cost, last_cost = last_cost, time.thread_time() - began
                interval = min(cost, last_cost) * _INTERVAL_FOR_ITS_COST
                interval = min(max(interval, pace.idle_seconds), _LONGEST_INTERVAL_SECONDS)
        except Exception as failure:
            failures.append(failure)

    thread = threading.Thread(target=run, name="truestack-memory", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    if failures:
        raise failures[0]
