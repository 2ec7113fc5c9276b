"""All that a recording holds besides CPU time, from one run."""

import shutil
from pathlib import Path

import pytest

import truestack
from benchmarks.truth.scoring import Mode
from tests.arm64.recording import PROFILE, record

pytestmark = pytest.mark.exhaustive

_WAIT_MS, _ALLOCATED_BYTES = 1500, 3000 * 2000 * 8


@pytest.fixture(scope="module")
def recorded(guest):
    folder = guest.new_folder()
    program = shutil.copy(Path(__file__).with_name("server.js"), folder)
    record(guest, folder, 26, Mode(record_options=("--async", "--allocations")), [program])
    return folder / PROFILE


def _totals(path, metric, column):
    functions = truestack.load(path, metric=metric).functions()
    return dict(zip(functions["name"], functions[column].tolist(), strict=True))


@pytest.mark.parametrize(
    ("metric", "function"), [("blocked", "sleeps"), ("blocked", "spawns"), ("awaited", "awaits")]
)
def test_a_wait_has_its_caller(recorded, metric, function):
    """`sleeps` waits in a function that keeps its return address in the link register."""
    totals = _totals(recorded, metric, "total_ms")
    print(metric, function, totals.get(function))
    assert totals["handles"] >= totals[function] >= _WAIT_MS / 2


def test_work_after_an_await_has_its_async_caller(recorded):
    totals = _totals(recorded, "cpu", "total_ms")
    stacks = truestack.load(recorded)
    functions = [
        set(stacks.stack(each)["name"]) for each in set(stacks.samples()["stack"].tolist())
    ]
    print("burns", totals["burns"])
    assert totals["burns"] >= 40
    assert any({"handles", "awaits", "burns"} <= each for each in functions)


def test_allocations_have_their_stacks(recorded):
    totals = _totals(recorded, "allocated", "total_bytes")
    print("allocated", totals["allocates"] / _ALLOCATED_BYTES)
    # About 370 samples, so 5% is one standard error.
    assert totals["allocates"] == pytest.approx(_ALLOCATED_BYTES, rel=0.35)
    assert totals["_start"] >= totals["allocates"]


def test_the_loop_and_the_collector_are_read_from_memory(recorded):
    profile = truestack.load(recorded)
    stalls = profile.stalls()
    in_program = zip(stalls["function"], stalls["duration_ms"], strict=True)
    assert any(name in ("handles", "sleeps", "spawns") and ms > _WAIT_MS for name, ms in in_program)
    assert not all(profile.collections()["estimated"])
