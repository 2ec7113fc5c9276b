"""Runs captures to their end, and keeps hold of the processes that a test starts."""

import functools
import os
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np

from tests.support import machine
from truestack import store
from truestack.capture import procfs, target
from truestack.model.events import END_OF_TIME

require_sampler = machine.require_sampler


class Captured(NamedTuple):
    capture: target.Capture
    batches: list
    status: int | None

    @property
    def rows(self):
        return np.concatenate([batch.samples.rows for batch in self.batches])

    def events(self, kind):
        found = [event for batch in self.batches for event in batch.events]
        return sorted((event for event in found if isinstance(event, kind)), key=lambda e: e.time)

    def weight_ms(self, tid=None):
        rows = self.rows
        return (rows if tid is None else rows[rows["tid"] == tid])["weight_ns"].sum() / 1e6


def finish(capture, until=lambda _: False):
    """Reads every batch, checking the promise that each makes about those after it.

    The recording is stopped once `until` holds of what has been captured so far.
    """
    batches = []
    with capture:
        for batch in capture.batches():
            batches.append(batch)
            if until(Captured(capture, batches, None)):
                capture.stop()
        status = capture.wait()
    floor = capture.started_ns
    for batch in batches:
        times = [*batch.samples.rows["time"], *(event.time for event in batch.events)]
        assert min(times, default=floor) >= floor
        assert batch.complete_until >= floor
        floor = batch.complete_until
    assert floor == END_OF_TIME
    return Captured(capture, batches, status)


def capture_of(*command, **options):
    return finish(target.start(list(map(str, command)), os.environ, **options))


@contextmanager
def running(*command, **options):
    """A command in a session of its own, with text pipes. Its group is killed afterwards."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    arguments = list(map(str, command))
    with subprocess.Popen(
        arguments, text=True, start_new_session=True, **(pipes | options)
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return result


def descendants(pid):
    return procfs.family(pid, without=0)[1:]


def is_traced(pid):
    return any(procfs.status(tid).get("TracerPid", "0") != "0" for tid in procfs.threads(pid))


def is_running(pid):
    return procfs.live_thread(pid) is not None


def await_cpu_time(pid, seconds):
    clock = (~pid << 3) | 2
    enough = time.clock_gettime(clock) + seconds
    eventually(lambda: time.clock_gettime(clock) > enough)


def share_with(path, *names):
    """The share of a saved profile's samples that have these functions, outermost first."""
    profile = store.load(path)

    @functools.cache
    def has_them(node):
        functions = (frame.function.name for frame in profile.stack(node))
        return all(name in functions for name in names)

    return np.mean([has_them(node) for node in profile.samples["stack"].tolist()])
