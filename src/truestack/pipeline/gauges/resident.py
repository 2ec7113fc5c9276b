"""Reads resident memory by pid, so as not to wait for the replay, which may be far behind."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.capture import procfs
from truestack.model.events import END_OF_TIME
from truestack.model.memory import READING, Gauge
from truestack.pipeline.gauges.thinning import Rows, thinned_readings

if TYPE_CHECKING:  # readings begin before these are loaded
    from truestack.pipeline.process import FollowedProcess
    from truestack.pipeline.window import Listing


@dataclass
class _Level:
    bytes: int = 0
    # When it was last read, if no row says so yet.
    unchanged_at: int | None = None


class _Life(NamedTuple):
    pid: int
    started: int
    ended: int


class ResidentLog:
    """Any thread may `read`. A row's `thread` is a pid, until a cut tells whose that was."""

    def __init__(self, first_pid: int) -> None:
        self._lock = threading.Lock()
        self._levels = {first_pid: _Level()}
        self._rows = Rows(READING, thinned_readings)
        # By serial, the processes that the open window may have rows of.
        self._lives: dict[int, _Life] = {}
        self._followed_until = 0

    def read(self) -> None:
        with self._lock:
            pids = list(self._levels)
            for pid in pids:
                self._read(pid)
                for child in procfs.children(pid):
                    if child not in self._levels:
                        self._levels[child] = _Level()
                        pids.append(child)

    def follow(self, processes: Iterable[FollowedProcess], until: int) -> None:
        """`processes` are as the events up to `until` have left them, with those that ended."""
        for process in processes:
            serial, pid = process.record.serial, process.host.target.pid
            if serial not in self._lives and process.ended is None:
                with self._lock:
                    self._close_level(pid)
                    self._levels[pid] = _Level()
                    self._read(pid)
            self._lives[serial] = _Life(pid, process.host.started, process.ended or END_OF_TIME)
        self._followed_until = until

    def take(self, listing: Listing, ended_ns: int) -> NDArray[np.void]:
        """The rows of a window. `ended_ns` is the recording's end, if that has come."""
        self.read()
        with self._lock:
            for pid in self._levels:
                self._close_level(pid)
                # Each window gets a reading of its own.
                self._levels[pid] = _Level()
            rows = self._rows.take()
            threads = self._threads(rows, listing)
            # Their processes may be ones that the replay has yet to meet.
            for row in rows[(threads < 0) & (rows["time_ns"] > self._followed_until)].tolist():
                self._rows.add(row)
        self._lives = {serial: x for serial, x in self._lives.items() if listing.knows(serial)}
        rows["thread"] = threads
        return _until(rows.compress(threads >= 0), ended_ns)

    def _read(self, pid: int) -> None:
        level, size = self._levels[pid], procfs.resident_bytes(pid)
        if not size:
            # The main thread may end before the others.
            if (task := procfs.live_thread(pid)) is None:
                self._close_level(pid)
                del self._levels[pid]
                return
            size = procfs.resident_bytes(task)
        now = time.monotonic_ns()
        if size and size == level.bytes:
            level.unchanged_at = now
        elif size:
            self._close_level(pid)
            level.bytes = size
            self._rows.add((now, pid, Gauge.RESIDENT, size))

    def _close_level(self, pid: int) -> None:
        """Of a run of equal readings, the first and the last are kept."""
        if (level := self._levels.get(pid)) and level.unchanged_at is not None:
            self._rows.add((level.unchanged_at, pid, Gauge.RESIDENT, level.bytes))
            level.unchanged_at = None

    def _threads(self, rows: NDArray[np.void], listing: Listing) -> NDArray[np.int32]:
        """The main thread of the process that had each row's pid at its time, or -1."""
        threads, by_pid = np.full(len(rows), -1, np.int32), np.argsort(rows["thread"])
        pids, times = rows["thread"][by_pid], rows["time_ns"]
        for serial, (pid, started, ended) in self._lives.items():
            own = by_pid[pids.searchsorted(pid) : pids.searchsorted(pid, side="right")]
            own = own[(started <= times[own]) & (times[own] <= ended)]
            if len(own) and listing.knows(serial):
                threads[own] = listing.thread(serial, pid)
        return threads


def _until(rows: NDArray[np.void], ended_ns: int) -> NDArray[np.void]:
    """A process's first reading after the end stands for it."""
    rows = rows[np.argsort(rows["time_ns"], kind="stable")]
    late = np.flatnonzero(rows["time_ns"] > ended_ns)
    _, firsts = np.unique(rows["thread"][late], return_index=True)
    rows["time_ns"][late[firsts]] = ended_ns
    return rows.compress(rows["time_ns"] <= ended_ns)
