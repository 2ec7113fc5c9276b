"""Where to sample from: for a thread that makes system calls, its own CPU.

A request to stop takes microseconds to reach another CPU, and a thread that makes a call meanwhile
stops in that call. In a virtual machine this can double the share of a server's calls. A timer of
the thread's own CPU has no such delay, so the tracer goes there and sleeps for a moment.
"""

import ctypes
import os
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager

from truestack.capture.tracer.cpu_use import Thread
from truestack.capture.tracer.ticks import ON_TIME_NS

_STAY_NS = (50_000, 200_000)
# Some schedulers make us wait for a busy CPU. Visits then give few samples, and no better ones.
_MOST_FAILURES = 4
_PAUSE_NS = 250_000_000

_current_cpu = ctypes.CDLL(None).sched_getcpu


class Visits:
    def __init__(self) -> None:
        self._allowed = os.sched_getaffinity(0)
        self._failures = self._paused_until = 0

    def plan(self, threads: list[Thread], now: int) -> tuple[list[Thread], dict[int, list[Thread]]]:
        """The threads to sample from here, and the others by the CPU to visit."""
        others = self._allowed - {_current_cpu()} if now >= self._paused_until else set()
        from_here, by_cpu = [], dict[int, list[Thread]]()
        for thread in threads:
            if others and thread.makes_calls and (cpu := thread.last_cpu(now)) in others:
                by_cpu.setdefault(cpu, []).append(thread)
            else:
                from_here.append(thread)
        return from_here, by_cpu

    @contextmanager
    def visit(self, cpu: int) -> Iterator[bool]:
        """Yields whether our timer has just taken that CPU from whatever ran on it."""
        is_pinned = _run_on({cpu})
        stay = random.randint(*_STAY_NS)
        due = time.monotonic_ns() + stay
        time.sleep(stay / 1e9)
        now = time.monotonic_ns()
        on_time = is_pinned and now - due <= ON_TIME_NS
        self._failures = 0 if on_time else self._failures + 1
        if self._failures == _MOST_FAILURES:
            self._failures, self._paused_until = 0, now + _PAUSE_NS
        try:
            yield on_time
        finally:
            # If we stayed, each thread that we resume would be moved to another CPU.
            _run_on(self._allowed)


def _run_on(cpus: set[int]) -> bool:
    try:
        os.sched_setaffinity(0, cpus)
    except OSError:
        return False
    return True
