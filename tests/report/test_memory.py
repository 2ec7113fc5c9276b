"""Memory, collections, leaks and garbage in the terminal, JSON, the API and `diff`."""

import json
import random

import numpy as np
import pytest

import truestack as api
from tests.support.command import truestack
from tests.support.memory import HANDLE, MIB, STEP, Heap, leaking_service
from tests.support.profiles import internal, js, native
from tests.support.waiting import ORDERS, TIMER, USERS
from truestack.analysis.diff import compare
from truestack.analysis.gate import apply_gate
from truestack.analysis.memory_findings import memory_findings
from truestack.analysis.wait_findings import wait_findings
from truestack.model.frames import Owner
from truestack.model.memory import Collection, Gauge
from truestack.model.metrics import Metric
from truestack.views.finding_wording import message


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return leaking_service().save(tmp_path_factory.mktemp("memory") / "saved")


def report(path, *options):
    return " ".join(truestack("report", path, *options).stdout.split())


def document(path, *options):
    return json.loads(truestack("report", path, *options, "--json").stdout)


def messages(made):
    profile = made.build()
    return [message(each, profile) for each in memory_findings(profile)]


def test_the_summary_gives_memory_collections_and_the_kind_of_a_stall(saved):
    text = report(saved)
    assert "Memory resident 50.0 MiB to 191 MiB · heap 39.0 MiB to 97.0 MiB" in text
    assert "GC 200 minor: 400 ms, longest 2 ms or more · 1 major: 80 ms" in text
    assert "mostly collecting garbage (a major collection)" in text
    assert "attach seems to leak 4.00 MiB/s at app.js:16" in text
    assert "--allocations" not in text


def test_json_has_the_same(saved):
    found = document(saved)
    resident = next(each for each in found["memory"] if each["gauge"] == "resident")
    assert [resident[f"{key}_bytes"] / MIB for key in ("start", "peak", "end")] == [50, 191, 191]
    keys = ("kind", "count", "pause_ms", "longest_ms", "estimated")
    assert [[each[key] for key in keys] for each in found["collections"]] == [
        ["minor", 200, 400, 2, False],
        ["major", 1, 80, 80, False],
    ]
    assert [stall["collection"] for stall in found["stalls"]] == ["major"]
    (heap,) = found["heaps"]
    assert heap["readings_ms"] == [1000 * n for n in range(1, 11)]
    assert {site["function"]: site["trend"] for site in heap["sites"]} == {
        "cached": "levelled",
        "attach": "growing",
        "remember": "growing",
        "parse": "flat",
    }


def test_findings_name_the_line_and_its_rate(saved):
    found = [each for each in document(saved)["findings"] if each["code"] in ("leak", "garbage")]
    assert [(each["code"], each["function"], each["line"]) for each in found] == [
        ("leak", "attach", 16),
        ("leak", "remember", 11),
        ("garbage", "parse", 40),
    ]
    attach, remember, parse = (each["arguments"] for each in found)
    rates = [each["bytes_per_second"] / MIB for each in (attach, remember, parse)]
    assert rates == pytest.approx([4, 2, 100], rel=0.01)
    assert (attach["outside_heap"], remember["route"], parse["caller"]) == (True, USERS, "load")


def test_retained_says_when_it_was_read_and_what_grows(saved):
    text = report(saved, "--metric", "retained")
    assert "as read at 10.00 s, the last of 10 readings" in text
    assert "grows 2.00 MiB/s remember" in text
    assert "levelled off cached" in text
    early = report(saved, "--metric", "retained", "--time", "-2.5")
    assert "as read at 2.00 s" in early
    assert "It takes 4 readings" in early
    assert "leak" not in early


def test_routes_have_bytes(saved):
    costs = {row["value"]: row for row in document(saved, "--by", "route")["costs"]}
    assert (costs[ORDERS]["allocated_bytes"], costs[ORDERS]["retained_bytes"]) == (1000 * MIB, MIB)
    assert f"20.0 MiB 20.0 MiB {USERS}" in report(saved, "--by", "route")


def test_the_api(saved):
    profile = api.load(saved)
    memory, collections, sites = profile.memory(), profile.collections(), profile.allocation_sites()
    assert memory["bytes"][memory["gauge"] == "resident"].max() == 191 * MIB
    assert collections["pause_ms"][collections["kind"] == "minor"].sum() == 400
    assert list(sites["function"][sites["trend"] == "growing"]) == ["attach", "remember"]
    assert list(profile.stalls()["collection"]) == ["major"]
    assert profile.costs()["retained_bytes"].sum() == 121 * MIB
    assert len(profile.filter(start_ms=20_000).allocation_sites()["line"]) == 0


def growing(sizes, frame=HANDLE):
    made = Heap()
    for size in sizes:
        made.gauge(Gauge.RESIDENT, size).compute(1, frame).spend(idle=999)
    return made


def test_a_process_that_grows_a_lot_is_pointed_to_allocations():
    assert messages(growing([40, 80, 120, 160, 200, 5])) == [
        "Resident memory grew from 40.0 MiB to 200 MiB in 4.00 s."
        " record --allocations shows which lines keep it."
    ]
    (of_native,) = messages(growing([40, 80, 120, 160, 200], native("main")))
    assert "--allocations" not in of_native


@pytest.mark.parametrize(
    "sizes", [[1, 130, 140, 145, 145], [40, 50, 900, 50, 50], [2000, 2030, 2060, 2090, 2120], [70]]
)
def test_start_up_a_spike_and_small_growth_get_no_remark(sizes):
    assert messages(growing(sizes)) == []


def test_no_growth_is_claimed_for_the_time_before_a_late_first_reading():
    made = Heap(exit_status=0).compute(1, HANDLE).spend(running=2999)
    made.gauge(Gauge.RESIDENT, 190).spend(running=1000).gauge(Gauge.RESIDENT, 210)
    assert messages(made) == []


def test_a_collection_that_waits_for_its_helpers_is_no_blocking_call():
    made = Heap().spend(idle=100)
    made.block(300, *TIMER, HANDLE, internal("Scavenge", Owner.GC), native("futex_wait"))
    assert wait_findings(made.build()) == []


def test_heavy_estimated_collections_say_both(tmp_path):
    made = Heap().compute(100, HANDLE).collect(Collection.MINOR, 90, count=30, exact=False)
    text = report(made.save(tmp_path / "saved"))
    assert "about 30 minor: 90 ms, longest 3 ms or more · estimated from samples" in text
    assert "47% of the thread's busy time; record --allocations" in text


def test_a_last_estimate_does_not_make_the_counted_ones_estimates(tmp_path):
    made = Heap().compute(1, HANDLE).collect(Collection.MINOR, 90, count=30)
    made.collect(Collection.MINOR, 2, exact=False)
    assert "GC 31 minor: 92 ms" in report(made.save(tmp_path / "saved"))


def read(sizes, **run):
    made = Heap(**run)
    for size in sizes:
        made.spend(idle=1000).bytes(Metric.RETAINED, size, js("keep", 5))
    return made


def test_what_dies_only_as_the_program_ends_has_leaked():
    sizes = [10, 20, 30, 40, 50, 0]
    (found,) = messages(read(sizes, exit_status=0))
    assert "keep seems to leak 10.0 MiB/s at app.js:5" in found
    assert messages(read(sizes)) == []


def test_objects_that_move_to_another_line_neither_make_a_leak_nor_hide_one():
    def two_lines(first, second):
        made = Heap()
        for sizes in zip(first, second, strict=True):
            made.spend(idle=1000)
            for line, size in enumerate(sizes, 5):
                made.bytes(Metric.RETAINED, size, js("keep", line))
        return messages(made)

    assert two_lines([60, 50, 40, 30, 20, 10], [0, 10, 20, 30, 40, 50]) == []
    (found,) = two_lines([10, 20, 30, 40, 40, 40], [0, 0, 0, 0, 10, 20])
    assert "keep seems to leak 10.0 MiB/s at app.js:6" in found


def test_a_leak_stays_whole_when_a_tier_without_lines_takes_over():
    made = Heap()
    for second in range(1, 9):
        made.spend(idle=1000).bytes(Metric.RETAINED, 10, js("keep", 5))
        made.bytes(Metric.RETAINED, 10 * second - 10, js("keep"))
    (found,) = messages(made)
    assert "keep seems to leak 10.0 MiB/s at app.js:5" in found
    assert "unsure" in found


def test_what_may_still_be_alive_after_a_kill_is_not_garbage():
    def killed(resident):
        made = growing([resident] * 5)
        return messages(made.bytes(Metric.ALLOCATED, 500, js("make", 5)))

    assert killed(600) == []
    assert "make makes 80.0 MiB/s of garbage" in killed(100)[0]


def sampled(chance, sizes, metric):
    made = Heap()
    for name, size in sizes.items():
        made.bytes(metric, chance.poisson(size * MIB / STEP) * STEP / MIB, HANDLE, name)
    return made.build().showing(metric)


@pytest.mark.parametrize("metric", [Metric.ALLOCATED, Metric.RETAINED])
def test_the_gate_passes_equal_runs_and_fails_more_bytes(metric):
    chance, shuffled = np.random.default_rng(1), random.Random(1)
    for _ in range(60):
        sizes = {name: shuffled.uniform(0.3, 3) for name in "abcd"}
        before, after = (sampled(chance, sizes, metric) for _ in "12")
        assert not apply_gate(compare(before, after), 5).failed
    worse = sampled(chance, sizes | {"a": 20}, metric)
    (row,) = apply_gate(compare(before, worse), 5).functions
    assert row.function.name == "a"


def test_a_heap_that_was_found_empty_can_be_compared(tmp_path):
    leaking, fixed = read([50]).save(tmp_path / "a"), read([0]).save(tmp_path / "b")
    options = ("--metric", "retained", "--fail-above", "5", "--json")
    assert json.loads(truestack("diff", leaking, fixed, *options).stdout)["overall"]["after"] == 0
    profiles = [read([size]).build().showing(Metric.RETAINED) for size in (0, 50, 0)]
    assert apply_gate(compare(*profiles[:2]), 5).failed
    assert not apply_gate(compare(*profiles[::2]), 5).failed
