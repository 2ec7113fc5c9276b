"""Recordings of the sizes that servers and large modules reach."""

import json
import tracemalloc

import numpy as np

from tests.pipeline.test_replay import CODE, ROOT, function, sample, start
from tests.support import dumps
from tests.support.command import truestack
from tests.support.replays import MS, batch, new_replay, paths, replayed
from truestack import store
from truestack.model.events import ANONYMOUS_MEMORY, Batch, Mapped, Samples


def test_a_jitdump_of_200_000_functions(tmp_path):
    count, first, size = 200_000, 0x100000, len(ROOT.code)
    loads = (dumps.load(f"f{n}", first + n * size, ROOT.code, n, time=MS) for n in range(count))
    events = [*start(tmp_path, *loads), Mapped(0, 7, first, count * size, 0, ANONYMOUS_MEMORY)]
    hit = [*range(0, count, 9973), count - 1]
    profile = replayed(events, [sample(10, first + n * size) for n in hit], tmp_path)
    assert [path.split()[-1] for path in paths(profile)] == [f"f{n}" for n in hit]
    assert len(list(tmp_path.iterdir())) == 1


def test_ten_minutes_of_stack_copies_are_not_kept_and_the_report_opens(tmp_path):
    replay = new_replay(tmp_path)
    replay.feed(batch(start(tmp_path, function("A", 1)), until=10 * MS))
    one = batch(taken=[sample(0, CODE)]).samples
    tracemalloc.start()
    try:
        for second in range(1, 601):
            rows = np.repeat(one.rows, 1000)
            rows["time"] = (1000 * second + np.arange(1000)) * MS
            copies = one.data + bytes(2 << 20)
            replay.feed(Batch([], Samples(rows, copies), int(rows["time"][-1])))
        replay.feed(batch())
        profile = replay.finish(0)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 200 << 20
    store.save(profile, tmp_path / "long")
    report = truestack("report", tmp_path / "long", "--json").stdout
    assert json.loads(report)["samples"] == 600_000
