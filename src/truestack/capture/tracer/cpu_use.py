"""Finds the threads of a process that are running, at a cost that idle threads do not add to."""

import os
import time
from contextlib import suppress
from typing import NamedTuple

from truestack.capture import procfs

# A thread is not looked at on every tick once it has slept this long, or if it has hardly run.
_IDLE_AFTER_NS = 500_000_000
_HARDLY_NS = 1_000_000
_MOST_SAMPLES_OWED = 8
# A thread's weights stay within so many periods of its CPU time, and catch up over so many samples.
_MOST_PERIODS_APART, _SAMPLES_TO_CATCH_UP = 3, 4
# A thread counts as making system calls until this many stops in a row found it in none.
_STOPS_WITHOUT_A_CALL = 64
# From our taking a CPU from a thread to our reading the clock.
SWITCH_NS = 50_000
# A thread that was woken, or preempted, needs less CPU time than this to come to a stop.
_STOPPING_NS = 100_000
_SCHED_DEADLINE = 6
_REAL_TIME = {os.SCHED_FIFO, os.SCHED_RR, _SCHED_DEADLINE}


def read_small(path: bytes) -> bytes:
    try:
        fd = os.open(path, os.O_RDONLY)
        try:
            return os.read(fd, 1024)
        finally:
            os.close(fd)
    except OSError:
        return b""


class _Asked(NamedTuple):
    """A thread's counters when it was asked to stop."""

    time: int
    run_ns: int
    queued_ns: int
    turns: int
    is_elsewhere: bool


class Thread:
    def __init__(self, pid: int, tid: int, now: int) -> None:
        self.pid = pid
        self.tid = tid
        self.name: str | None = None
        self.was_running = True
        self.is_real_time = False
        self.ran_at = now
        self.folder = f"/proc/{pid}/task/{tid}/".encode()
        self._schedule = b""
        self._cpu = -1
        self._stops_since_call = _STOPS_WITHOUT_A_CALL
        self._queued_ns = self._turns = 0
        self._asked = _Asked(0, 0, 0, 0, False)
        self._run_ns = self._first_ns = self._sampled_ns = self._credit_ns = 0
        self._slept_until_sample_ns = now
        self._unweighed_ns = 0

    def update(self, now: int) -> int:
        """Returns the CPU time used since the last update. The kernel adds to it in steps."""
        schedule = read_small(self.folder + b"schedstat")
        if schedule == self._schedule or not schedule:
            return 0
        self._schedule, self.ran_at = schedule, now
        run_ns, self._queued_ns, self._turns = map(int, schedule.split()[:3])
        used = max(run_ns - self._run_ns, 0)
        self._run_ns += used
        self._credit_ns += used
        return used

    def forget_past(self, now: int) -> None:
        self.update(now)
        self._first_ns = self._sampled_ns = self._run_ns
        self._slept_until_sample_ns = self._slept_ns(now)
        self._credit_ns = 0

    def is_idle(self, now: int) -> bool:
        return now - self.ran_at > _IDLE_AFTER_NS or self._run_ns - self._first_ns < _HARDLY_NS

    def may_be_running(self, last_update: int) -> bool:
        return self.was_running or self.ran_at >= last_update

    def stat(self) -> procfs.Stat | None:
        if stat := procfs.Stat.parse(read_small(self.folder + b"stat")):
            self._cpu, self.is_real_time = stat.cpu, stat.policy in _REAL_TIME
        return stat

    def last_cpu(self, now: int) -> int:
        if self.may_be_running(now):
            self.stat()
        return self._cpu

    def count_stop(self, in_call: bool) -> None:
        self._stops_since_call = 0 if in_call else self._stops_since_call + 1

    @property
    def makes_calls(self) -> bool:
        return self._stops_since_call < _STOPS_WITHOUT_A_CALL

    def ask_to_stop(self, now: int, *, is_elsewhere: bool) -> None:
        self._asked = _Asked(now, self._run_ns, self._queued_ns, self._turns, is_elsewhere)

    def had_a_cpu(self, now: int) -> bool:
        """Whether it was on a CPU when asked to stop, rather than in the queue for one.

        A thread loses its CPU mostly in the calls that wake another, so samples of queued threads
        would blame those calls. The kernel counts a wait once it is over, and from its start.
        """
        asked = self._asked
        only_stopped = self._run_ns - asked.run_ns < _STOPPING_NS
        # On another CPU than ours, a thread that runs needs no new turn, unless its call is long.
        if asked.is_elsewhere and self._turns > asked.turns and only_stopped:
            return False
        return self._queued_ns - asked.queued_ns <= now - asked.time + SWITCH_NS

    def claim_sample(self, period_ns: int, now: int) -> int:
        """The weight of a sample now, or 0 if the thread has had as many as its CPU time earns."""
        used = self._run_ns - self._sampled_ns
        if self._credit_ns < period_ns // 2 or not used:
            return 0
        self._credit_ns = min(self._credit_ns - period_ns, _MOST_SAMPLES_OWED * period_ns)
        slept = self._slept_ns(now) - self._slept_until_sample_ns
        self._slept_until_sample_ns += slept
        self._sampled_ns = self._run_ns
        return self._weight_after_sleep(used, period_ns) if slept > period_ns // 4 else used

    def _slept_ns(self, now: int) -> int:
        """Only its changes have a meaning."""
        return now - self._run_ns - self._queued_ns

    def _weight_after_sleep(self, used: int, period_ns: int) -> int:
        """The later in a spell of work a tick falls, the more time was used since the last sample.

        As a weight, that would favour the end of each spell. So the sample weighs about a period,
        and later ones make up the difference.
        """
        fair = period_ns + self._unweighed_ns // _SAMPLES_TO_CATCH_UP
        owed, most = self._unweighed_ns + used, _MOST_PERIODS_APART * period_ns
        weight = min(max(fair, owed - most), owed + most)
        self._unweighed_ns = owed - weight
        return weight


class CpuUse:
    """Watches the threads that ran lately, and the process's clock for time used by the rest."""

    def __init__(self, pid: int) -> None:
        self.threads: dict[int, Thread] = {}
        self._active: dict[int, Thread] = {}
        self._clock = (~pid << 3) | 2  # as clock_getcpuclockid computes it
        self._clock_ns = 0
        self._first_ns = self._explained_ns = self.read_clock()

    @property
    def used_ns(self) -> int:
        return self._clock_ns - self._first_ns

    def read_clock(self) -> int:
        with suppress(OSError):
            self._clock_ns = time.clock_gettime_ns(self._clock)
        return self._clock_ns

    def add(self, thread: Thread) -> None:
        self.threads[thread.tid] = self._active[thread.tid] = thread

    def remove(self, tid: int) -> None:
        del self.threads[tid]
        self._active.pop(tid, None)

    def update(self, thread: Thread, now: int) -> None:
        self._explained_ns += thread.update(now)

    def active(self, now: int, period_ns: int) -> list[Thread]:
        """The threads that have run lately, brought up to date."""
        clock_ns = self.read_clock()
        for thread in self._active.values():
            self.update(thread, now)
        if clock_ns - self._explained_ns > period_ns // 2:
            for tid in self.threads.keys() - self._active.keys():
                self.update(self.threads[tid], now)
                if self.threads[tid].ran_at == now:
                    self._active[tid] = self.threads[tid]
            self._explained_ns = self.read_clock()
        for thread in list(self._active.values()):
            if not thread.may_be_running(now) and thread.is_idle(now):
                del self._active[thread.tid]
        return list(self._active.values())
