"""Memory and collections, against --trace-gc, PerformanceObserver and process.memoryUsage()."""

import json
import os
import re
import signal
import sys
from pathlib import Path

import numpy as np
import playwright
import pytest

from tests.support import machine
from tests.support.capturing import running
from truestack import store
from truestack.analysis.joining import join_windows
from truestack.model.memory import Collection, Gauge
from truestack.pipeline.record import Windowing, recording
from truestack.runtimes.v8.heap import tracer

COLLECTS = Path(__file__).parent / "programs" / "collects.js"
FLAGS = "--expose-gc", "--trace-gc", "--no-memory-reducer"
OFFICIAL = Path(playwright.__file__).parent / "driver" / "node"
TRACED = re.compile(r"\[\d+:(\w+)\S*\] .*?(Scavenge|Mark-Compact).*?([\d.]+) / [\d.]+ ms")
KINDS = {Collection.MINOR: "Scavenge", Collection.MAJOR: "Mark-Compact"}
# --trace-gc prints hundredths of a millisecond.
ROUNDING_MS = 0.007
MB = 1 << 20


class Watched:
    """Records until the program has written `truth`, and has been read several times since."""

    def __init__(self, truth, command, on_window=lambda _: None, **options):
        windows, captures, late = [], [], []

        def deliver(window):
            windows.append(window)
            on_window(window)
            if truth.exists() and len(window.memory):
                late.append(window)
            if len(late) == 4:
                status = Path(f"/proc/{captures[0].pid}/status").read_text()
                self.resident = 1024 * int(status.partition("VmRSS:")[2].split()[0])
                captures[0].stop()

        with recording(
            command,
            windowing=Windowing(0.2, deliver),
            on_start=lambda capture, _: captures.append(capture),
            duration=120,
            **options,
        ) as (last, _):
            os.kill(captures[0].pid, signal.SIGKILL)
        self.started_ns = captures[0].started_ns
        self.profile, self.own = join_windows([*windows, last]), json.loads(truth.read_text())

    def of_thread(self, table):
        tids = np.array([thread.tid for thread in self.profile.threads])
        return table[tids[table["thread"]] == self.own["tid"]]

    def collections(self, kind):
        rows = self.of_thread(self.profile.collections)
        return rows[rows["kind"] == kind]

    def gauge(self, gauge):
        rows = self.of_thread(self.profile.memory)
        return rows["bytes"][rows["gauge"] == gauge]


def launched(folder, node, place="main", **options):
    truth = folder / "truth.json"
    return Watched(truth, [*map(str, (node, *FLAGS, COLLECTS, truth, place))], **options)


def traced_ms(output, kind):
    """Of the isolate that collected the longest."""
    lines = TRACED.findall(output)
    busiest = max(
        {x[0] for x in lines}, key=lambda it: sum(float(x[2]) for x in lines if x[0] == it)
    )
    return [float(ms) for isolate, name, ms in lines if (isolate, name) == (busiest, KINDS[kind])]


def assert_exact(watched, output):
    for kind in KINDS:
        rows, traced = watched.collections(kind), traced_ms(output, kind)
        assert rows["exact"].all()
        assert rows["count"].sum() == len(traced) > 0
        total = pytest.approx(sum(traced), abs=ROUNDING_MS * len(traced))
        assert rows["span_ns"].sum() / 1e6 == total
        assert rows["longest_ns"].max() / 1e6 <= max(traced) + ROUNDING_MS
    assert rows["longest_ns"].max() / 1e6 == pytest.approx(max(traced), abs=ROUNDING_MS)
    assert not len(watched.collections(Collection.UNKNOWN))
    assert_last_major_is_placed(watched)
    assert_sizes(watched)


def assert_last_major_is_placed(watched):
    """The observer's pause has the embedder's callbacks too, and so encloses V8's own."""
    row = watched.collections(Collection.MAJOR)[-1]
    observed = [each for each in watched.own["pauses"] if each["kind"] == "major"][-1]
    middle = (watched.started_ns + row["time_ns"] + row["span_ns"] / 2) / 1e6
    assert row["error_ns"] == 0
    assert observed["start"] <= middle <= observed["start"] + observed["duration"]


def assert_sizes(watched):
    """Since the collection, the program has made little but the result of memoryUsage()."""
    assert watched.gauge(Gauge.HEAP_LIVE)[-1] == pytest.approx(watched.own["heapUsed"], abs=MB)
    assert watched.gauge(Gauge.HEAP_SIZE)[-1] == pytest.approx(watched.own["heapTotal"], rel=0.05)
    memory = watched.profile.memory
    resident = memory["bytes"][memory["gauge"] == Gauge.RESIDENT]
    assert resident[-1] == pytest.approx(watched.resident, rel=0.05)


@pytest.mark.parametrize(
    "major", [24, *(pytest.param(x, marks=pytest.mark.exhaustive) for x in (20, 22, 25, 26))]
)
def test_launched(tmp_path, capfd, major):
    watched = launched(tmp_path, machine.node(major))
    assert_exact(watched, capfd.readouterr().out)
    store.save(watched.profile, tmp_path / "saved")
    loaded = store.load(tmp_path / "saved")
    assert np.array_equal(loaded.collections, watched.profile.collections)
    assert np.array_equal(loaded.memory, watched.profile.memory)


@pytest.mark.exhaustive
def test_official_build_unchanged(tmp_path, capfd):
    assert_exact(launched(tmp_path, OFFICIAL, passive=True, waits=False), capfd.readouterr().out)


@pytest.mark.exhaustive
@pytest.mark.parametrize(("major", "sampler"), [(20, "perf"), (22, "ptrace"), (26, "perf")])
def test_worker(tmp_path, capfd, major, sampler):
    machine.require_sampler(sampler)
    watched = launched(tmp_path, machine.node(major), "worker", sampler=sampler)
    assert watched.own["tid"] != watched.profile.processes[0].pid
    assert_exact(watched, capfd.readouterr().out)


@pytest.mark.exhaustive
@pytest.mark.parametrize("sampler", ["perf", "ptrace"])
def test_attached_counts_only_what_follows(tmp_path, sampler):
    machine.require_sampler(sampler)
    truth, told = tmp_path / "truth.json", []
    flags = "--expose-gc", "--no-memory-reducer"
    with running(machine.node(24), *flags, COLLECTS, truth, "main", "attached") as program:

        def start_once_the_idle_heap_is_read(window):
            if not told and (window.memory["gauge"] == Gauge.HEAP_SIZE).any():
                told.append(program.stdin.write("\n"))
                program.stdin.flush()

        program.stdout.readline()
        watched = Watched(
            truth, [], start_once_the_idle_heap_is_read, pid=program.pid, sampler=sampler
        )
    for kind in KINDS:
        rows = watched.collections(kind)
        observed = [x["duration"] for x in watched.own["pauses"] if x["kind"] == kind.label]
        assert rows["exact"].all()
        assert rows["count"].sum() == len(observed) > 0
    assert_last_major_is_placed(watched)
    assert_sizes(watched)


@pytest.mark.exhaustive
@pytest.mark.parametrize("field", ["totals_after_tracer", "rings", "heap_tracer"])
def test_a_wrong_layout_gives_estimates(tmp_path, monkeypatch, field):
    for version, layout in tracer.TRACER_LAYOUTS.items():
        moved = getattr(layout, field) + (512 if field == "heap_tracer" else 16)
        monkeypatch.setitem(tracer.TRACER_LAYOUTS, version, layout._replace(**{field: moved}))
    watched = launched(tmp_path, machine.node(24))
    majors = watched.collections(Collection.MAJOR)
    assert len(majors)
    assert not majors["exact"].any()
    middle = (watched.started_ns + majors[-1]["time_ns"] + majors[-1]["span_ns"] / 2) / 1e6
    observed = [each for each in watched.own["pauses"] if each["kind"] == "major"][-1]
    assert observed["start"] <= middle <= observed["start"] + observed["duration"]


def test_resident_memory_of_any_program(tmp_path):
    truth = tmp_path / "truth.json"
    script = (
        "import os, sys, time\n"
        "kept = b'x' * (80 << 20)\n"
        "open(sys.argv[1], 'w').write('{}')\n"
        "time.sleep(200)"
    )
    watched = Watched(truth, [sys.executable, "-c", script, str(truth)])
    memory = watched.profile.memory
    assert (memory["gauge"] == Gauge.RESIDENT).all()
    assert memory["bytes"][-1] == pytest.approx(watched.resident, rel=0.02)
    assert watched.resident > 80 * MB
    assert not len(watched.profile.collections)


GROWS = """
import os, subprocess, sys, time
if sys.argv[1] == "parent":
    child = subprocess.Popen([sys.executable, __file__, "child"])
time.sleep(1)
kept = b"x" * (80 << 20)
time.sleep(1)
if sys.argv[1] == "parent":
    child.wait()
"""


def test_resident_memory_does_not_wait_for_the_replay(tmp_path):
    """The replay begins only when both processes have ended, and the first has been another."""
    (script := tmp_path / "grows.py").write_text(GROWS)
    command = ["sh", "-c", 'exec "$@"', "sh", sys.executable, str(script), "parent"]

    def wait_for_the_end(capture, _):
        os.waitid(os.P_PID, capture.pid, os.WEXITED | os.WNOWAIT)

    with recording(command, on_start=wait_for_the_end) as (profile, _):
        memory = profile.memory
    levels = [memory["bytes"][memory["thread"] == each] for each in set(memory["thread"].tolist())]
    grown = [sizes for sizes in levels if sizes.max() - sizes[0] > 75 * MB]
    lists_children = os.path.exists(f"/proc/self/task/{os.getpid()}/children")
    assert len(grown) == 1 + lists_children
