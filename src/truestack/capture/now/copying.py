"""Chooses for each thread the way of copying it that it cannot notice.

A waiting thread is read where it lies, and a running one is copied by perf_event. ptrace stops a
thread only where those fall short, and never one that waits in a call which a stop would disturb.
Python's frames are not on the stack, so a running thread is stopped if nothing else names them.
"""

import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from truestack import arch
from truestack.capture import access, capture_reasons, procfs
from truestack.capture.cpython.choice import is_nameless_python
from truestack.capture.cpython.finding import describer
from truestack.capture.now.calls import wait_of
from truestack.capture.now.one_sample import OneSample
from truestack.capture.now.thread_copy import StackBounds, ThreadCopy
from truestack.capture.process_files import ProcessFiles
from truestack.model.reasons import Reason

if TYPE_CHECKING:
    from truestack.capture.now.stops import Stops

# For a thread that gets no CPU, or stays in the kernel where we may not sample it.
_PATIENCE_SECONDS = 2.0
_TURN_SECONDS = 0.001
_FIRST_SP_FIELD = 25


@dataclass
class Subject:
    """A thread, and what has been learned of it."""

    files: ProcessFiles
    tid: int
    stat: procfs.Stat
    copy: ThreadCopy | None = None
    has_ended: bool = False
    # Why there is no copy, or only a part of one.
    failure: Reason | None = None
    sample: OneSample | None = None
    needs_stop: bool = False
    # It ran, and only a stop could name its Python functions.
    needs_python_frames: bool = False


# Adds to a waiting thread's copy the registers that /proc leaves out. None if they stay unknown.
Complete = Callable[[int, ThreadCopy], ThreadCopy | None]


def subjects_of(files: ProcessFiles) -> list[Subject]:
    stats = ((tid, procfs.stat(tid)) for tid in procfs.threads(files.pid))
    return [Subject(files, tid, stat) for tid, stat in stats if stat and not stat.is_dead]


def first_sp(pid: int) -> int:
    """An exec changes it."""
    task = procfs.live_thread(pid)
    fields = procfs.read(f"/proc/{task}/stat").rpartition(b") ")[2].split()
    return int(fields[_FIRST_SP_FIELD]) if fields else 0


def copy_all(subjects: Iterable[Subject], complete: Complete) -> None:
    with ExitStack() as resources:
        _Copier(subjects, complete, resources).run()


class _Copier:
    def __init__(
        self, subjects: Iterable[Subject], complete: Complete, resources: ExitStack
    ) -> None:
        # Running threads come last, so that their code has the least time to change.
        ordered = sorted(subjects, key=lambda subject: subject.stat.state == "R")
        self._pending = {subject.tid: subject for subject in ordered}
        self._complete, self._resources = complete, resources
        self._bounds: dict[int, StackBounds] = {}
        self._stops: Stops | None = None
        self._describer, self._is_nameless_python = cache(describer), cache(is_nameless_python)

    def run(self) -> None:
        self._turn()
        give_up = time.monotonic() + _PATIENCE_SECONDS
        while self._pending and time.monotonic() < give_up:
            time.sleep(_TURN_SECONDS)
            self._turn()
        for subject in self._pending.values():
            if subject.copy is None and subject.failure is None:
                subject.failure = capture_reasons.NEVER_SEEN_STILL(tid=subject.tid)

    def _turn(self) -> None:
        for reply in self._stops.replies() if self._stops else ():
            subject = self._pending[reply.tid]
            if reply.is_refused:
                cause = access.why_ptrace_is_denied(subject.files.pid)
                subject.failure = capture_reasons.NOT_STOPPED(cause=cause)
            subject.copy = reply.copy or subject.copy
            if reply.copy or reply.is_refused:
                del self._pending[reply.tid]
        for tid, subject in list(self._pending.items()):
            if not (self._stops and tid in self._stops.awaited) and self._attempt(subject):
                del self._pending[tid]

    def _attempt(self, subject: Subject) -> bool:
        """True when there is no more to be had."""
        if (stat := procfs.stat(subject.tid)) is None or stat.is_dead:
            subject.has_ended = True
            return True
        subject.stat = stat
        if subject.sample and (copy := subject.sample.take()):
            subject.copy, subject.sample = copy, None
            subject.needs_stop = subject.needs_python_frames or not self._is_whole(subject, copy)
            return not subject.needs_stop
        if stat.state != "R":
            return self._read_waiting(subject)
        subject.needs_python_frames = self._is_nameless_python(subject.files.pid)
        if not (subject.needs_stop or subject.sample):
            try:
                subject.sample = OneSample(subject.tid)
                self._resources.callback(subject.sample.close)
            except OSError:
                subject.needs_stop = True
        if subject.needs_stop:
            self._ask_to_stop(subject)
        return False

    def _read_waiting(self, subject: Subject) -> bool:
        tid, files, state = subject.tid, subject.files, subject.stat.state
        describe, switches = self._describer(files.pid), _switches(tid)
        if (wait := wait_of(tid)) is None:
            # A thread of the kernel's, such as io_uring's, has no registers of a program.
            return switches == _switches(tid) and procfs.stat(tid) == subject.stat
        when = time.monotonic_ns()
        stack = files.read_memory(wait.sp, self._bounds_of(files).size_above(wait.sp))
        described = describe(tid, wait.sp)
        if wait_of(tid) != wait or _switches(tid) != switches:
            return False
        copy = ThreadCopy(when, wait.registers, stack, False, wait.name, described)
        completed = self._complete(files.pid, copy)
        subject.copy = completed or copy
        # One that a signal has stopped outside any call may be anywhere, and use any register.
        is_enough = completed is not None and (bool(wait.arguments) or state != "T")
        if is_enough or not (state == "T" or (state == "S" and wait.survives_a_stop)):
            return True
        self._ask_to_stop(subject)
        return False

    def _is_whole(self, subject: Subject, copy: ThreadCopy) -> bool:
        sp, size = copy.registers[arch.host().sp], len(copy.stack)
        if size >= self._bounds_of(subject.files).size_above(sp):
            return True
        # Stacks with light guard pages between them share one mapping.
        return not subject.files.read_memory(sp + size, 1)

    def _ask_to_stop(self, subject: Subject) -> None:
        from truestack.capture.now.stopper import Request  # most runs need no stop
        from truestack.capture.now.stops import Stops

        if self._stops is None:
            self._stops = Stops()
            self._resources.callback(self._stops.close)
        self._stops.ask(Request(subject.tid, self._bounds_of(subject.files), subject.files.pid))

    def _bounds_of(self, files: ProcessFiles) -> StackBounds:
        if files.pid not in self._bounds:
            ends = [end for _, end in files.mapped_ranges()]
            self._bounds[files.pid] = StackBounds(ends, first_sp(files.pid))
        return self._bounds[files.pid]


def _switches(tid: int) -> dict[str, str]:
    """They change when it has run and sleeps again, be it at the same place."""
    return procfs.status(tid, "voluntary_ctxt", "nonvoluntary_ctxt")
