"""Where to sample from: for a thread that makes system calls, its own CPU.

A request to stop takes microseconds to reach another CPU, and a thread that makes a call meanwhile
stops in that call. In a virtual machine this can double the share of a server's calls. A timer of
the thread's own CPU has no such delay, so the tracer goes there and sleeps for a moment.
"""

import os
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager

from truestack.capture.tracer.cpu_use import Thread
from truestack.capture.tracer.ticks import ON_TIME_NS
from truestack.capture.tracer.turns import current_cpu

_STAY_NS = (50_000, 200_000)
# Some schedulers make us wait for a busy CPU. Visits then give few samples, and no better ones.
_MOST_FAILURES = 4
_PAUSE_NS = 250_000_000
# A real-time thread can keep us waiting for a second, and with us each thread that stops meanwhile.
_LONG_WAIT_NS = 100_000_000
_WAITS_TO_STAY_AWAY = 100


class Migrator:
    """Moves the tracer to another CPU for a moment, which is a *visit*, and always back."""

    def __init__(self) -> None:
        self._home = os.sched_getaffinity(0)
        # The target may run where `taskset` or `isolcpus` did not put us. Only a cpuset bars a CPU.
        _run_on(set(range(os.sysconf("SC_NPROCESSORS_CONF"))) | self._home)
        self._allowed = os.sched_getaffinity(0)
        _run_on(self._home)
        self._avoided_until: dict[int, int] = {}
        self._failures = self._paused_until = 0

    def plan(self, threads: list[Thread], now: int) -> tuple[list[Thread], dict[int, list[Thread]]]:
        """The threads to sample from here, and the others by the CPU to visit."""
        others = self._worth_visiting(threads, now)
        from_here, by_cpu = [], dict[int, list[Thread]]()
        for thread in threads:
            gains = thread.makes_calls and not thread.is_real_time
            if others and gains and (cpu := thread.last_cpu(now)) in others:
                by_cpu.setdefault(cpu, []).append(thread)
            else:
                from_here.append(thread)
        return from_here, by_cpu

    def _worth_visiting(self, threads: list[Thread], now: int) -> set[int]:
        if now < self._paused_until:
            return set()
        held = {each.last_cpu(now) for each in threads if each.is_real_time and each.was_running}
        avoided = {cpu for cpu, until in self._avoided_until.items() if now < until}
        return self._allowed - held - avoided - {current_cpu()}

    @contextmanager
    def visit(self, cpu: int) -> Iterator[bool]:
        """Yields whether our timer has just taken that CPU from whatever ran on it."""
        left_at = time.monotonic_ns()
        is_pinned = _run_on({cpu})
        stay = random.randint(*_STAY_NS)
        due = time.monotonic_ns() + stay
        time.sleep(stay / 1e9)
        now = time.monotonic_ns()
        if now - left_at > _LONG_WAIT_NS:
            self._avoided_until[cpu] = now + _WAITS_TO_STAY_AWAY * (now - left_at)
        on_time = is_pinned and now - due <= ON_TIME_NS
        self._failures = 0 if on_time else self._failures + 1
        if self._failures == _MOST_FAILURES:
            self._failures, self._paused_until = 0, now + _PAUSE_NS
        try:
            yield on_time
        finally:
            # If we stayed, each thread that we resume would be moved to another CPU.
            _run_on(self._home)


def _run_on(cpus: set[int]) -> bool:
    try:
        os.sched_setaffinity(0, cpus)
    except OSError:
        return False
    return True
