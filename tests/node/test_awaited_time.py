"""Awaited time, judged by a program that times its own awaits."""

import json
from collections import Counter

import pytest

from tests.support import machine
from tests.support.awaits import BUILDS, PROGRAMS, chain_in, record_async, rows_of
from tests.support.recording import line_of
from truestack import store
from truestack.model.frames import Owner
from truestack.model.metrics import Metric
from truestack.pipeline.record import Windowing, recording

RECORDS = False
WAITS = PROGRAMS / "waits.js"
# For what the program timed, the comment at its innermost await, and the function that awaits that.
PLACES = {
    "first": ("first", "main"),
    "second": ("second", "main"),
    "inLoop": ("query", "inLoop"),
    "atOnce": ("query", "atOnce"),
    "oneOfMany": ("query", "oneOfMany"),
    "beforeReturn": ("query", "returnsPromise"),
    "returned": ("returned", "main"),
    "sibling": ("query", "sibling"),
    "slowest": ("slowest", "main"),
    "earlier": ("earlier", "main"),
    "later": ("query", "beforeInner"),
    "timeout": ("timeout", "main"),
    "loser": ("query", "(no longer awaited)"),
    "rejected": ("rejected", "main"),
    "pages": ("query", "pages"),
    "short": ("short", "shortWaits"),
    "fetch": ("fetch", "main"),
}


class Waits:
    def __init__(self, recording):
        self.timed = json.loads(recording.result.stdout)
        profile = store.load(recording.path).showing(Metric.AWAITED)
        self.rows = [(profile.stack(int(row["stack"])), row) for row in profile.samples]
        self.ms, self.counts = Counter(), Counter()
        for frames, row in self.rows:
            place = frames[-1].line, frames[-2].function.name
            self.ms[place] += row["value"] / 1e6
            self.counts[place] += int(row["count"])

    def repeated(self, caller):
        """Of the queries under a function, how many come in a later turn of a loop of its."""
        return sum(
            frame.repeats * int(row["count"])
            for frames, row in self.rows
            for frame in frames
            if frame.function.name == caller and frames[-1].function.name == "query"
        )


def place_of(scene):
    comment, caller = PLACES[scene]
    return line_of(WAITS, f"; // {comment}"), caller


@pytest.fixture(scope="module", params=BUILDS)
def waits(request, tmp_path_factory):
    return Waits(record_async(tmp_path_factory.mktemp("waits"), request.param, "waits.js"))


def test_each_await_has_the_time_that_the_program_measured(waits):
    for scene in PLACES:
        timed = waits.timed[scene]
        assert 0.97 * timed["least"] <= waits.ms[place_of(scene)] <= 1.03 * timed["most"], scene


def test_a_wait_counts_only_at_its_innermost_await(waits):
    outer = {line_of(WAITS, text) for text in ("// scenes", "// loop", "length: 10 }, oneOfMany")}
    at_outer = sum(ms for (line, _), ms in waits.ms.items() if line in outer)
    assert at_outer < 0.05 * sum(waits.timed[x]["least"] for x in ("first", "second", "inLoop"))


def test_short_waits_are_summed_and_all_counted(waits):
    assert waits.counts[place_of("short")] == waits.timed["short"]["count"]
    assert waits.counts[place_of("inLoop")] == waits.timed["inLoop"]["count"]
    assert any(row["count"] > 1 for _, row in waits.rows)


def test_only_later_turns_of_a_loop_are_marked(waits):
    callers = "inLoop", "atOnce", "manyCalls", "oneOfMany", "readsPages", "query"
    assert {name: waits.repeated(name) for name in callers if waits.repeated(name)} == {"inLoop": 9}


def test_a_for_await_repeats_only_in_its_body(waits):
    readers = {"readsLines", "savesLines", "readsWidely"}
    seen = [frame for frames, _ in waits.rows for frame in frames if frame.function.name in readers]
    assert {frame.function.name for frame in seen} == readers
    assert {frame.function.name for frame in seen if frame.repeats} == {"savesLines"}
    assert waits.repeated("savesLines") == 3


def test_nodes_awaits_count_only_below_the_programs(waits):
    assert all(any(x.function.owner is Owner.OWN for x in frames) for frames, _ in waits.rows)
    below = [frames for frames, _ in waits.rows if frames[-1].function.owner is Owner.RUNTIME]
    assert any(frame.function.name == "readsFile" for frames in below for frame in frames)
    assert all(frame.awaits for frames, _ in waits.rows for frame in frames[1:])


@pytest.mark.exhaustive
@pytest.mark.parametrize("build", [20, "official"])
def test_the_loaders_wait_for_a_module_is_not_counted_again(tmp_path, build):
    rows = rows_of(record_async(tmp_path, build, "top_level.mjs"), "awaited")
    (long,) = [row for row in rows if row["weight_ms"] > 100]
    lines = [line_of(PROGRAMS / "top_level.mjs", text) for text in ("// outer", "// inner")]
    assert [line for _, line, _ in chain_in(long["frames"])[1]] == lines


@pytest.mark.exhaustive
def test_a_wait_that_spans_windows_is_in_one_of_them(capfd):
    windows = []
    command = [str(machine.node()), str(PROGRAMS / "others.js"), "longWait"]
    with recording(command, async_=True, windowing=Windowing(0.2, windows.append)) as (last, wait):
        wait()
    waits = [
        (profile.stack(int(row["stack"]))[-1].line, row["value"] / 1e6)
        for profile in (window.showing(Metric.AWAITED) for window in [*windows, last])
        for row in profile.samples
    ]
    line, timed = line_of(PROGRAMS / "others.js", "// long"), float(capfd.readouterr().out)
    assert waits == [(line, pytest.approx(timed, rel=0.05))]


@pytest.mark.exhaustive
def test_a_flood_of_new_chains_loses_callers_but_no_wait(tmp_path):
    profile = store.load(record_async(tmp_path, None, "others.js", "flood").path)
    awaited = profile.showing(Metric.AWAITED)
    line = line_of(PROGRAMS / "others.js", "void (await null)")
    counts = Counter()
    for row in awaited.samples:
        if (frames := awaited.stack(int(row["stack"])))[-1].line == line:
            counts[frames[0].function.name] += int(row["count"])
            assert len(frames) == 21 or frames[0].unsure
    assert counts.keys() == {"(nothing awaits it)", "(async callers not seen)"}
    assert counts.total() == 1 << 18
