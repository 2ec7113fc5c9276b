"""Reports a process's mappings ahead of the samples that need them. ptrace announces none."""

import bisect
import time

from truestack.capture import procfs
from truestack.capture.cpython.finding import interpreter_among
from truestack.capture.cpython.frames import Interpreter
from truestack.capture.procfs import Region
from truestack.capture.tracer.outbox import Outbox, Sample

# Samples wait this many times as long as it takes to read the mappings, within a bound.
_WAIT_FACTOR = 100
_LONGEST_WAIT_NS = 500_000_000
_MOST_HELD_BYTES = 16 << 20
# One in the dynamic loader, and one in what it has loaded.
_EARLY_LOOKS = 2


class Mappings:
    """Holds samples back until the mappings have been read after them.

    Waits are copied without us, so whenever the process has run, all later time is held too.
    """

    def __init__(self, pid: int, outbox: Outbox, inherited: "Mappings | None", now: int) -> None:
        self._pid = pid
        self._outbox = outbox
        self._regions: list[Region] = inherited._regions if inherited else []
        self._python: Interpreter | None = inherited._python if inherited else None
        self._early_looks = 0 if inherited else _EARLY_LOOKS
        self._held: list[Sample] = []
        self._due = self._held_bytes = 0
        # The regions are right until then, and the process had used this much CPU time.
        self._known_until, self._cpu_ns = now, 0
        self._has_run = False

    @property
    def oldest_held(self) -> int | None:
        return self._known_until + 1 if self._held or self._has_run else None

    def python(self, tid: int, pc: int, now: int) -> Interpreter | None:
        """For a thread that waits for us, and so only for a new program are the mappings read."""
        if self._python is None and self._early_looks and self._region_at(pc) is None:
            self._early_looks -= 1
            self.read(tid, now)
        return self._python

    def add(self, sample: Sample) -> None:
        self._held.append(sample)
        self._held_bytes += sample.size
        if self._region_at(sample.pc) is None or self._held_bytes > _MOST_HELD_BYTES:
            self.read(sample.tid, sample.time)

    def settle(self, now: int, tid: int, cpu_ns: int, at_once: bool = False) -> None:
        self._has_run, self._cpu_ns = self._has_run or cpu_ns != self._cpu_ns, cpu_ns
        if self.oldest_held is None:
            self._known_until = now
        elif at_once or now >= self._due:
            self.read(tid, now)

    def read(self, tid: int, now: int) -> None:
        before = time.thread_time_ns()
        regions = procfs.regions(tid) or procfs.regions(procfs.live_thread(self._pid) or tid)
        cost = time.thread_time_ns() - before
        self._due = now + min(_WAIT_FACTOR * cost, _LONGEST_WAIT_NS)
        new = sorted(set(regions).difference(self._regions))
        is_replaced = any(map(self._replaces_file, new))
        since = now if is_replaced else min(self._known_until, now)
        self._known_until, self._has_run = now, False
        for region in new:
            self._outbox.tell("Mapped", time=since, pid=self._pid, region=region)
        if is_replaced:
            # Nothing says which of the two files these samples ran in.
            self._outbox.lost += len(self._held)
            self._held.clear()
        self._regions = regions or self._regions
        self._python = self._python or interpreter_among(tid, new)
        self._release()

    def clear(self, now: int) -> None:
        self._release()
        self._known_until, self._has_run = now, False
        self._regions, self._due = [], 0
        self._python, self._early_looks = None, _EARLY_LOOKS

    def _release(self) -> None:
        for sample in self._held:
            self._outbox.add(sample)
        self._held.clear()
        self._held_bytes = 0

    def _region_at(self, address: int, size: int = 1) -> Region | None:
        index = bisect.bisect_left(self._regions, (address + size,)) - 1
        if index >= 0 and address < self._regions[index].start + self._regions[index].size:
            return self._regions[index]
        return None

    def _replaces_file(self, new: Region) -> bool:
        old = self._region_at(new.start, new.size)
        return old is not None and old.inode not in (0, new.inode)
