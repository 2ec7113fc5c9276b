"""Finds the descendants that run on after a command has ended, such as a daemon that it started."""

import os
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from truestack.capture import capture_reasons, procfs
from truestack.model.events import Exited, Forked, TaskEvent
from truestack.model.reasons import Reason

# A child that ends with its parent, on a signal or a closed pipe, takes a moment to do so.
_GRACE_SECONDS = 0.5
_POLL_SECONDS = 0.01
_MOST_NAMED = 3


class Survivors:
    """Goes by the sampler's events, since an orphan's parent in /proc no longer leads to us."""

    def __init__(self, root: int) -> None:
        self._root = root
        # Threads by process. It is a sum, because events of different CPUs come in any order.
        self._threads = Counter({root: 1})

    def follow(self, events: Iterable[TaskEvent]) -> None:
        for event in events:
            if isinstance(event, Forked | Exited):
                self._threads[event.pid] += 1 if isinstance(event, Forked) else -1
                if not self._threads[event.pid]:
                    del self._threads[event.pid]

    def warnings(self) -> list[Reason]:
        """Call it once the command has ended."""
        known = {pid for pid, count in self._threads.items() if count > 0} - {self._root}
        deadline = time.monotonic() + _GRACE_SECONDS
        while (found := _running(known)) and time.monotonic() < deadline:
            known |= found.keys()
            time.sleep(_POLL_SECONDS)
            while time.monotonic() < deadline and all(map(procfs.live_thread, found)):
                time.sleep(_POLL_SECONDS)
        # Attaching to a process takes in its descendants.
        heads = [
            (pid, each.name) for pid, each in sorted(found.items()) if each.parent not in found
        ]
        said = [_warning(pid, name) for pid, name in heads[:_MOST_NAMED]]
        if others := tuple(pid for pid, _ in heads[_MOST_NAMED:]):
            said.append(capture_reasons.more_survivors(pids=others))
        return said


def _running(known: set[int]) -> dict[int, procfs.Stat]:
    """With those that they have forked since: a daemon's second fork may follow our last event."""
    stats = {pid: procfs.stat(pid) for pid in (procfs.numbered("/proc") if known else ())}
    return {
        pid: stat
        for pid, stat in stats.items()
        if stat and not known.isdisjoint((pid, stat.parent, stat.group, stat.session))
        if _runs_on(pid)
    }


def _runs_on(pid: int) -> bool:
    stats = map(procfs.stat, procfs.threads(pid))
    return any(each and not each.is_dead and not each.is_exiting for each in stats)


def _warning(pid: int, name: str) -> Reason:
    # Node calls its first thread MainThread, so the binary's name says more.
    with suppress(OSError):
        name = os.path.basename(os.readlink(f"/proc/{pid}/exe")).removesuffix(procfs.DELETED)
    if os.getpid() == 1:
        return capture_reasons.SURVIVOR_ENDS_WITH_US(name=name, pid=pid)
    return capture_reasons.SURVIVOR(name=name, pid=pid)
