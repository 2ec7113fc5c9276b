"""The collections that --allocations makes at exit are not the program's."""

import numpy as np
import pytest

from tests.support import machine
from tests.support.allocations import PROGRAMS
from truestack.model.memory import COLLECTION, Collection
from truestack.model.wall_time import SHORTEST_STALL_NS
from truestack.pipeline.hooks.allocations.exit_collections import ExitCollections
from truestack.pipeline.hooks.ring import Ring
from truestack.pipeline.record import recording


@pytest.mark.parametrize("place", ["main", pytest.param("worker", marks=pytest.mark.exhaustive)])
def test_pauses_and_stalls_end_with_the_program(capfd, monkeypatch, place):
    captures, starts, read = [], set(), Ring.exit_collections_began
    monkeypatch.setattr(
        Ring, "exit_collections_began", lambda ring: starts.add(read(ring)) or read(ring)
    )
    command = [*map(str, (machine.node(22), "--expose-gc", PROGRAMS / "exits.js", place))]
    with recording(
        command, allocations=True, on_start=lambda capture, _: captures.append(capture)
    ) as (profile, _):
        origin = captures[0].started_ns
    exited, began = int(capfd.readouterr().out) - origin, min(starts - {0}) - origin
    assert exited < began
    majors = profile.collections[profile.collections["kind"] == Collection.MAJOR]
    assert len(majors)
    assert (majors["time_ns"] < exited).all()
    last = profile.stalls[profile.stalls["time_ns"] < exited][-1]
    assert exited - SHORTEST_STALL_NS < last["time_ns"] + last["span_ns"] <= began


@pytest.mark.parametrize(("first_dated", "left"), [(1001, [30, 20]), (1025, [30])])
def test_an_undated_pause_is_ours_only_if_it_fits(first_dated, left):
    undated = [(900, span, span, 200, 0, 1, Collection.MAJOR, 1) for span in (30, 20)]
    dated = [(first_dated + 50 * n, 40, 40, 0, 0, 1, Collection.MAJOR, 1) for n in range(2)]
    rows = ExitCollections(1000, 2000).without_pauses(np.array(undated + dated, COLLECTION))
    assert rows["span_ns"].tolist() == left
