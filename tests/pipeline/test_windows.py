"""A recording is a series of whole profiles, and keeps nothing of them but what is alive."""

import gc
import json
import os
import tracemalloc
from collections import Counter

import pytest

from tests.pipeline.test_outdated_code import START, Toy, loaded
from tests.pipeline.test_replay import CODE, Running, function, sample, start
from tests.support import machine
from tests.support.replays import MS, batch, new_replay, paths, stacks
from truestack.analysis.merge import merge
from truestack.model.code import BytecodeLoaded, CodeOutdated
from truestack.model.events import ANONYMOUS_MEMORY, Exited, Forked, Mapped
from truestack.model.source_versions import SourceTexts
from truestack.pipeline import process as process_module
from truestack.pipeline.live_target import LiveTarget
from truestack.pipeline.record import Windowing, recording
from truestack.pipeline.recorded_target import SideFiles
from truestack.pipeline.replay import Replay
from truestack.pipeline.source_state import SourceState
from truestack.runtimes.code_source import CodeSource
from truestack.runtimes.holes import Reclaimer
from truestack.runtimes.runtime import Runtime


def described(profile):
    """Each sample, by nothing that depends on the profile's own numbering."""
    threads = [(profile.processes[each.process], each.tid, each.name) for each in profile.threads]
    return [
        (
            int(row["time_ns"]),
            int(row["value"]),
            int(row["end"]),
            threads[row["thread"]],
            tuple(its),
        )
        for row, its in zip(profile.samples, stacks(profile), strict=True)
    ]


def played(batches, cut_after, folder):
    replay, windows = new_replay(folder), []
    for index, each in enumerate(batches):
        replay.feed(each)
        if index in cut_after:
            windows.append(replay.cut(0))
    return [*windows, replay.finish(0)]


@pytest.mark.parametrize("cut_after", [{0}, {2}, {1, 3}, {0, 1, 2, 3, 4}])
def test_the_windows_together_are_the_one_recording(tmp_path, cut_after):
    loads = [function(f"f{n}", 1 + 30 * n, CODE + 32 * (n % 3)) for n in range(13)]
    events = start(tmp_path, *loads)
    events += [Forked(150 * MS, 8, 8, 7, 7), Exited(320 * MS, 8, 8)]
    taken = [sample(time, CODE + 32 * (time % 4)) for time in range(5, 400, 7)]
    taken += [sample(time, pid=8) for time in range(160, 320, 9)]
    # Each batch also holds samples from beyond the time until which it is complete.
    batches = [
        batch(events * (not n), [x for x in taken if x.time // (110 * MS) == n], 100 * MS * (n + 1))
        for n in range(4)
    ] + [batch()]
    (whole,) = played(batches, (), tmp_path)
    windows = played(batches, cut_after, tmp_path)
    assert len(whole.samples) == len(taken)
    assert Counter(row for each in windows for row in described(each)) == Counter(described(whole))
    assert Counter(paths(merge(windows))) == Counter(paths(whole))


def test_each_window_has_the_warnings_that_still_hold(tmp_path):
    events = [*START, Mapped(0, 7, 0x20000, 0x1000, 0, "/gone/jit-7.dump")]
    batches = [batch(events, [sample(5)], 10 * MS), batch([], [sample(15)], 20 * MS), batch()]
    first, second = played(batches, {0}, tmp_path)
    assert "jitdump-not-found" in [warning.code for warning in first.run.warnings]
    assert first.run.warnings == second.run.warnings


def test_a_lagging_dump_delays_only_its_own_process(tmp_path):
    files = SideFiles([], tmp_path)
    replay = new_replay(new_target=lambda pid, _: Running(files, pid))
    events = start(tmp_path, function("slow", 10))
    events += start(tmp_path, function("quick", 10, pid=8), function("next", 90, pid=8), pid=8)
    replay.feed(batch(events, [sample(50), sample(60, pid=8)], until=100 * MS))
    assert replay.replayed_until == 50 * MS
    assert paths(replay.cut(0)) == ["quick"]
    replay.feed(batch())
    assert paths(replay.finish(0)) == ["slow"]


def test_a_late_name_keeps_what_was_inlined(monkeypatch):
    reads = [[], [loaded(10, 0, Toy("inlined", "outer"))]]
    monkeypatch.setattr(Runtime, "read", lambda self, final: reads.pop(0))
    replay = new_replay()
    replay.feed(batch(START, [sample(50)], until=100 * MS))
    replay.feed(batch())
    assert paths(replay.finish(0))[0].endswith("outer inlined")


def test_doubt_is_the_sources_own(monkeypatch):
    class Other(CodeSource):
        name = "other"

        def read(self, final):
            return [loaded(10, 0x100, Toy("stopped")), CodeOutdated(20 * MS, "why")]

    monkeypatch.setattr(Runtime, "sources", lambda self: [self, Other()])
    monkeypatch.setattr(Runtime, "read", lambda self, final: [loaded(10, 0, Toy("sound"))])
    replay = new_replay()
    replay.feed(batch(START, [sample(50), sample(60, CODE + 0x100)]))
    assert [stack[-1].unsure for stack in stacks(replay.finish(0))] == [None, "why"]


def test_memory_is_flat_while_code_and_processes_churn(tmp_path, monkeypatch):
    """Each round maps new memory, compiles into it, forks, and gives the old memory up."""
    now = 0

    def place():
        return CODE + now // (1000 * MS) * 0x10000

    class Churning(Running):
        def mapped_ranges(self):
            return [(place(), place() + 0x10000)]

    def read(self, final):
        loads = (loaded(0, 0, Toy(f"f{now}-{n}")) for n in range(40))
        return [x._replace(time=now, start=place() + 32 * n) for n, x in enumerate(loads)]

    monkeypatch.setattr(Runtime, "read", read)
    monkeypatch.setattr(process_module.time, "monotonic_ns", lambda: now + 900 * MS)
    replay = new_replay(new_target=lambda pid, _: Churning(SideFiles([], tmp_path), pid))

    def held_after(rounds):
        nonlocal now
        for _ in range(rounds):
            now += 1000 * MS
            ms, child = now // MS, 100 + now // (1000 * MS)
            events = [Mapped(now, 7, place() + n, 4096, 0, ANONYMOUS_MEMORY) for n in (0, 4096)]
            events += [Forked(now + MS, child, child, 7, 7), Exited(now + 90 * MS, child, child)]
            taken = [
                sample(ms + 2 + n, place() + 32 * n, pid) for n in range(40) for pid in (7, child)
            ]
            replay.feed(batch(events, taken, until=now + 950 * MS))
            assert set(paths(replay.cut(0))) == {f"f{now}-{n}" for n in range(40)}
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        # Dead code is sought once in 17 rounds.
        early, late = held_after(35), held_after(68)
    finally:
        tracemalloc.stop()
    # One round's code and frames take over 40 kB.
    assert late - early < 300_000


def test_bytecode_is_forgotten_once_it_has_moved_or_lost_its_memory():
    state = SourceState("test")
    for time, at in enumerate([0x100, 0x200, 0x300, 0x9000, 0x108]):
        state.load_bytecode(BytecodeLoaded(time, at, 0x20, Toy("f")), time)
    state.move_bytecode(5, 0x200, 0x400)
    state.move_bytecode(50, 0x300, 0x500)
    state.free_dead_bytecode(10, lambda address: address < 0x1000)
    assert sorted(state.bytecode) == [0x108, 0x300, 0x400, 0x500]


def test_a_text_outlives_a_window_only_with_its_holder():
    texts, script = SourceTexts(), Toy()
    texts.keep("held.js", "a", script)
    texts.keep("once.js", "b")
    assert texts.cut(set()).by_name == {"held.js": "a", "once.js": "b"}
    assert texts.cut({"held.js"}).by_name == {"held.js": "a"}
    assert texts.cut(set()).by_name == {}
    del script
    texts.cut(set())
    assert texts.by_name == {}


def test_only_files_in_the_recordings_folder_are_freed_behind_the_reader(tmp_path):
    (folder := tmp_path / "recording").mkdir()
    data = os.urandom(1 << 20) * 12
    for began, may_outlast, path, is_freed in (
        (0.0, False, folder / "ours", True),
        (0.0, True, folder / "timed", False),
        (0.0, False, tmp_path / "users", False),
        (None, False, folder / "attached", False),
    ):
        path.write_bytes(data)
        private = None if began is None else folder
        target = LiveTarget(private, began, os.getpid(), None, may_outlast=may_outlast)
        with path.open("rb") as file:
            Reclaimer(file, target.is_disposable(str(path))).free_before((10 << 20) + 5)
        assert path.read_bytes()[10 << 20 :] == data[10 << 20 :]
        assert (path.read_bytes() != data) == is_freed
        assert (path.stat().st_blocks * 512 < 7 << 20) == is_freed


CHURN = """
const { existsSync } = require('node:fs');
let made = 0, total = 0;
function churn() {
  for (let n = 0; n < 20; n++, made++) {
    const body = `let s = 0; for (let i = 0; i < a; i++) s = (s + i * ${made}) % 1009; return s;`;
    total += new Function('a', body)(20000);
  }
  if (!existsSync(%s)) setImmediate(churn);
}
churn();
"""


def test_a_live_node_is_cut_into_whole_profiles_that_hold_each_sample_once(tmp_path, monkeypatch):
    script, enough = tmp_path / "churn.js", tmp_path / "enough"
    script.write_text(CHURN.replace("%s", json.dumps(str(enough))))
    fed, feed, windows = [], Replay.feed, []

    def counted(self, each):
        fed.extend(each.samples.rows["time"].tolist())
        feed(self, each)

    def has_churn(window):
        return any(frame.function.name == "churn" for frame in window.frames)

    def deliver(window):
        windows.append(window)
        if sum(map(has_churn, windows)) >= 3:
            enough.touch()

    monkeypatch.setattr(Replay, "feed", counted)
    command = [str(machine.node()), str(script)]
    with recording(command, windowing=Windowing(0.1, deliver), duration=120) as (last, wait):
        assert wait() == 0
    windows.append(last)

    for window in filter(has_churn, windows):
        assert window.sources[str(script)] == script.read_text()
    joined = merge(windows)
    assert len(joined.samples) == sum(len(each.samples) for each in windows) == len(fed)
    # Seconds since the epoch hold a time to a quarter of a microsecond.
    times = joined.samples["time_ns"] - joined.samples["time_ns"][0]
    assert times.tolist() == pytest.approx([time - min(fed) for time in sorted(fed)], abs=2000)
    compiled = Counter((each.time_ns, each.function, each.tier) for each in joined.compilations)
    assert set(compiled.values()) == {1}
