"""Tells the thread that the tracer took a CPU from, from those that only wait for that CPU.

/proc shows them all as running. One that has just woken is still in the call in which it slept, so
a sample of it would give that call time that it never used.
"""

import ctypes
import re
from typing import NamedTuple

from truestack.capture.tracer.cpu_use import SWITCH_NS, Thread, read_small

# In milliseconds, on a clock of the CPU's own.
_LAST_ON_CPU = re.compile(rb"\nse\.exec_start *: *(\d+)\.(\d{6})\n")

current_cpu = ctypes.CDLL(None).sched_getcpu


class Turn(NamedTuple):
    """The tracer's time on a CPU, since it last woke."""

    cpu: int
    began_ns: int | None

    @classmethod
    def just_begun(cls) -> "Turn":
        return cls(current_cpu(), _last_on_cpu(b"/proc/thread-self/"))

    def may_have_displaced(self, thread: Thread) -> bool:
        """Of a thread in this CPU's queue. Kernels without CONFIG_SCHED_DEBUG do not say."""
        if self.began_ns is None or (left_ns := _last_on_cpu(thread.folder)) is None:
            return True
        return abs(self.began_ns - left_ns) <= SWITCH_NS


def _last_on_cpu(folder: bytes) -> int | None:
    found = _LAST_ON_CPU.search(read_small(folder + b"sched"))
    return int(found[1] + found[2]) if found else None
