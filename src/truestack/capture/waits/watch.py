"""A watcher with its thread, and what it could not see."""

import os
import struct
import threading
from contextlib import ExitStack

from truestack import arch
from truestack.capture import capture_reasons, procfs
from truestack.capture.access import why_memory_is_unreadable
from truestack.capture.cpython.finding import interpreter_of
from truestack.capture.now.thread_copy import REGISTERS
from truestack.capture.scheduling import wake_promptly
from truestack.capture.waits import wait_reasons
from truestack.capture.waits.changes import Kind, Switches
from truestack.capture.waits.watcher import Watcher
from truestack.model.events import Batch, Forked, Named
from truestack.model.reasons import Reason

_SP_AT = 8 * REGISTERS.index(arch.host().sp)
_FINDER_EXIT_SECONDS = 5


class Watch:
    def __init__(self, switches: Switches | None) -> None:
        self.has_switches = switches is not None
        self._told_blind_ns = 0
        self._refusal: Reason | None = None
        with ExitStack() as resources:
            asked, asking = os.pipe()
            os.set_blocking(asking, False)
            finder = threading.Thread(
                target=self._find_pythons, args=[asked], name="truestack-pythons", daemon=True
            )
            finder.start()
            # It ends with the pipe, unless a file system holds it up.
            resources.callback(finder.join, _FINDER_EXIT_SECONDS)
            resources.callback(os.close, asking)
            self._watcher = Watcher(switches, procfs.monotonic_offset("self") or 0, asking)
            self.take, self.halt = self._watcher.take, self._watcher.halt
            stop = os.eventfd(0)
            resources.callback(os.close, stop)
            thread = threading.Thread(
                target=self._run, args=[stop], name="truestack-waits", daemon=True
            )
            thread.start()
            resources.callback(thread.join)
            resources.callback(self.halt)
            resources.callback(os.eventfd_write, stop, 1)
            self.close = resources.pop_all().close

    def add(self, pid: int, tid: int) -> None:
        """For a thread whose start no switch tells of."""
        self._watcher.tell(Kind.FOUND, pid, tid)

    def follow(self, batch: Batch) -> None:
        """Without switches, this is how it learns of processes, and where stacks are."""
        rows, data = batch.samples
        latest = {
            (pid, tid): at for pid, tid, at in rows[["pid", "tid", "registers_offset"]].tolist()
        }
        for (pid, tid), at in latest.items():
            self._watcher.tell(Kind.SAMPLED, pid, tid, *struct.unpack_from("Q", data, at + _SP_AT))
        for event in batch.events:
            if isinstance(event, Forked | Named):
                self.add(event.pid, event.tid)

    def check_access(self) -> None:
        """Call it often, since the cause is known only while the process lives."""
        if self._refusal is None and (pid := self._watcher.refused_pid):
            cause = why_memory_is_unreadable(pid) or capture_reasons.READ_CALL_DENIED
            self._refusal = wait_reasons.WAITS_UNREAD(cause=cause)

    def take_notes(self) -> list[Reason]:
        """Those of the window that ends."""
        notes = [self._refusal] if self._refusal else []
        blind_ns, self._told_blind_ns = self._told_blind_ns, self._watcher.blind_ns
        if blind_ms := (self._told_blind_ns - blind_ns) // 10**6:
            notes.append(wait_reasons.LOOP_UNWATCHED(milliseconds=blind_ms))
        return notes

    def _find_pythons(self, asked: int) -> None:
        with open(asked, "rb", 0) as questions:
            while pids := questions.read(4096):
                for pid in set(memoryview(pids).cast("I")):
                    if interpreter := interpreter_of(pid):
                        self._watcher.runs_python(pid, interpreter)

    def _run(self, stop: int) -> None:
        wake_promptly()
        self._watcher.run(stop)
