"""Stalls, against a program that times its own."""

import pytest

from tests.support import machine
from tests.support.recording import record
from tests.support.waits import (
    PROGRAMS,
    attached,
    first_thread,
    launched,
    stalls_by_function,
    states_ms,
    unwatched_ms,
)
from truestack import store
from truestack.model.wall_time import SHORTEST_STALL_NS

STALLS = PROGRAMS / "stalls.js"
# libuv's clock, which helps to place a turn, counts whole milliseconds.
ROUNDING_MS = 2
# An end of a turn has this error once the recorder is held up for long enough to say so.
BLURRED_NS = SHORTEST_STALL_NS // 2


def assert_stalls_are_found(profile, own):
    found = stalls_by_function(profile, own["stalls"])
    stalls, unwatched = profile.stalls, unwatched_ms(profile)
    if unwatched:
        stalls = stalls[stalls["error_ns"] < BLURRED_NS]
        found = {name: stall for name, stall in found.items() if stall["error_ns"] < BLURRED_NS}
    # Each time that counts as unwatched is as long as a stall, and may touch two.
    assert len(own["stalls"].keys() - found.keys()) <= 2 * unwatched * 1e6 // SHORTEST_STALL_NS
    assert len({int(stall["time_ns"]) for stall in found.values()}) == len(found)
    for function, stall in found.items():
        length, error = stall["span_ns"] / 1e6, stall["error_ns"] / 1e6 + ROUNDING_MS
        timed = own["stalls"][function]
        assert timed["took"] - error <= length <= timed["around"] + error, (timed, stall)
    first, last = (f(stall["time_ns"] for stall in found.values()) for f in (min, max))
    times = stalls["time_ns"][stalls["thread"] == stall["thread"]]
    assert ((first <= times) & (times <= last)).sum() <= own["gaps"]
    assert profile.run.loops_watched


@pytest.mark.parametrize("major", machine.NODE_MAJORS)
@pytest.mark.parametrize("loop", ["idle", "busy"])
def test_launched(tmp_path, major, loop):
    assert_stalls_are_found(*launched(tmp_path, machine.node(major), STALLS, loop, 6, 60))


@pytest.mark.exhaustive
@pytest.mark.parametrize("place", [[], ["worker"]], ids=["main", "worker"])
@pytest.mark.parametrize("major", [20, 26])
def test_attached(tmp_path, sampler, major, place):
    command = machine.node(major), STALLS, "busy", 6, 100, *place
    assert_stalls_are_found(*attached(tmp_path, *command, options=sampler))


@pytest.mark.exhaustive
def test_in_a_time_namespace(tmp_path):
    shifted = machine.program("unshare"), "-Tf", "--monotonic", "86400"
    if not machine.succeeds(*shifted, "true"):
        pytest.skip("time namespaces cannot be made")
    assert_stalls_are_found(*launched(tmp_path, *shifted, machine.node(), STALLS, "idle", 3, 60))


WAIT = "Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 400)"


@pytest.mark.parametrize(
    ("program", "count"),
    [
        (f"{WAIT}; setTimeout(() => {{}}, 20)", 0),
        ("child_process.execSync('sleep 0.4')", 0),
        (f"process.on('exit', () => {WAIT}); setTimeout(() => {{}}, 20)", 0),
        ("setTimeout(() => {}, 400)", 0),
        (f"setTimeout(() => {WAIT}, 1); for (const t = Date.now(); Date.now() - t < 400; );", 1),
        (f"setTimeout(() => {WAIT}, 100)", 1),
        (f"setTimeout(() => ({WAIT}, process.exit()), 100)", 1),
        (f"setTimeout(() => {WAIT}, 1); {WAIT}; {WAIT}; {WAIT}", 1),
        (f"process.once('beforeExit', () => {WAIT}); setTimeout(() => {{}}, 20)", 1),
    ],
    ids=[
        "start-up",
        "nested",
        "exit",
        "idle",
        "first-turn",
        "last-turn",
        "cut-turn",
        "after-a-wait",
        "before-exit",
    ],
)
def test_only_turns_of_the_loop_are_stalls(tmp_path, program, count):
    profile = store.load(record(tmp_path, machine.node(), "-e", program).path)
    lengths, errors = (profile.stalls[key] / 1e6 for key in ("span_ns", "error_ns"))
    queued_ms = states_ms(profile, first_thread(profile))["queued"]
    assert profile.run.loops_watched
    at_least = (lengths - errors)[lengths + errors > 390]
    assert [length < 590 + queued_ms for length in at_least] == [True] * count


def test_a_program_without_a_loop_is_not_said_to_have_no_stalls(tmp_path):
    assert not store.load(record(tmp_path, "sleep", 0.1).path).run.loops_watched
