"""A recording that is left on wakes seldom and forgets much, and loses nothing by it."""

import time

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.support import machine
from truestack.capture.pace import BATCH_SECONDS, ThriftyPace
from truestack.fleet.destination import Origin
from truestack.fleet.places import open_place
from truestack.fleet.watching.dispatcher import Dispatcher
from truestack.fleet.watching.retention import Limits
from truestack.fleet.watching.storage import Storage
from truestack.model.events import RAW_SAMPLE, Batch, Forked, Samples
from truestack.pipeline import live_windows
from truestack.pipeline.binary import Binary
from truestack.pipeline.record import Windowing, recording
from truestack.pipeline.replay import Replay

SPINS = """
function spin() { let s = 0; for (let i = 0; i < 1e6; i++) s = (s * 31 + i) % 1009; return s; }
while (!require('node:fs').existsSync(process.argv[1])) spin();
"""


def test_batches_are_long_unless_a_process_has_started_or_they_fill(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    pace = ThriftyPace()

    def seconds_after(samples=5, events=(), later=0):
        now[0] += later
        pace.is_worth_yielding(Batch([*events], Samples(np.zeros(samples, RAW_SAMPLE), b""), 0))
        return pace.seconds

    thread = Forked(time=0, pid=1, tid=2, parent_pid=1, parent_tid=1)
    assert seconds_after() == BATCH_SECONDS
    assert seconds_after(later=30) == seconds_after(events=[thread]) == 0.5
    assert seconds_after(events=[thread._replace(pid=2)]) == BATCH_SECONDS
    assert seconds_after(later=1000) == 1
    assert seconds_after(samples=100) == 0.5
    assert seconds_after(samples=10_000) == BATCH_SECONDS


def test_the_stored_windows_hold_exactly_the_samples_that_were_taken(tmp_path, monkeypatch):
    """Even if all that was learned about the code is forgotten after each window."""
    taken, feed, forgotten, forget = [], Replay.feed, [], Binary.forget

    def counted(self, batch):
        taken.extend(batch.samples.rows[["time", "weight_ns"]].tolist())
        feed(self, batch)

    monkeypatch.setattr(Replay, "feed", counted)
    monkeypatch.setattr(Binary, "forget", lambda self: forgotten.append(forget(self)))
    monkeypatch.setattr(live_windows, "MOST_LOCATIONS_IF_THRIFTY", 0)
    storage = Storage(open_place(tmp_path / "place"), "shop", Limits(), print)
    dispatcher = Dispatcher([storage], Origin("h", "shop"), print, spool=tmp_path, spool_bytes=1e9)
    named = []

    def deliver(window):
        dispatcher.deliver(window)
        named.extend([window] * ({"spin", "node::Start"} <= names_in(window)))
        if len(named) >= 4:
            (tmp_path / "enough").touch()

    dispatcher.start()
    command, windowing = [machine.node(), "-e", SPINS, str(tmp_path / "enough")], (0.2, deliver)
    with recording(
        command, rate_hz=99, passive=True, windowing=Windowing(*windowing, is_endless=True)
    ) as (last, _):
        dispatcher.deliver(last)
    dispatcher.close()

    files = (tmp_path / "place").glob("*/windows/*/*/*")
    stored = sorted(
        (window["start_ns"] + sample["offset_ns"], sample["value"])
        for window in (pq.ParquetFile(each).read().to_pylist()[0] for each in files)
        for sample in window["samples"]
        if sample["metric"] == "cpu"
    )
    taken.sort()
    assert forgotten
    assert sum(value for _, value in stored) == sum(value for _, value in taken)
    # Dates are to the microsecond.
    times = [date - stored[0][0] for date, _ in stored]
    assert times == pytest.approx([at - taken[0][0] for at, _ in taken], abs=3000)


def names_in(window):
    return {frame.function.name.partition("(")[0] for frame in window.frames}
