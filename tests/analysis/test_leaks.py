"""Leaks and caches whose readings end early, are missing, or are split among lines."""

import pytest

from tests.support.memory import MIB, Heap
from tests.support.profiles import js
from truestack.analysis.diff import compare
from truestack.analysis.memory_findings import memory_findings
from truestack.model.frames import OUTSIDE_HEAP
from truestack.model.memory import Collection, Gauge
from truestack.model.metrics import Metric
from truestack.views.finding_wording import message

KEEP = js("keep", 5, start=4)
TICK = js("tick", 9, start=8)
HIDING_TICK = js("tick", start=8, unsure="it does not say what it inlined")


def remarks(made):
    profile = made.build()
    return [message(each, profile) for each in memory_findings(profile) if each.code != "garbage"]


def killed(*, full_at=30, read_until=10, garbage=0, gauge=None, frames=(KEEP,)):
    """For 30 seconds, a line keeps 10 MiB in each until it is full."""
    made = Heap(exit_status=-15)
    for second in range(1, 31):
        kept = 10 * min(second, full_at)
        made.spend(idle=1000)
        if allocated := 10 * (second <= full_at) + garbage:
            made.bytes(Metric.ALLOCATED, allocated, *frames)
        if second <= read_until:
            made.bytes(Metric.RETAINED, kept, *frames)
        if gauge is not None:
            made.gauge(gauge, 50 + kept)
    return made


EVIDENCE = {
    "allocations": {},
    "the heap in use": {"garbage": 50, "gauge": Gauge.HEAP_USED},
    "resident": {"garbage": 50, "gauge": Gauge.RESIDENT, "frames": (KEEP, OUTSIDE_HEAP)},
}


@pytest.mark.parametrize("evidence", EVIDENCE)
def test_the_time_after_the_last_reading_tells_a_cache_from_a_leak(evidence):
    assert not any("leak" in each for each in remarks(killed(full_at=14, **EVIDENCE[evidence])))
    (found,) = remarks(killed(**EVIDENCE[evidence]))
    assert "keep seems to leak 10.0 MiB/s" in found
    assert "not read in the last 20.00 s" in found


def test_the_time_that_a_program_takes_to_die_refutes_nothing():
    made = Heap(exit_status=-6)
    for second in range(1, 7):
        made.spend(idle=1000).bytes(Metric.ALLOCATED, 10, KEEP)
        made.bytes(Metric.RETAINED, 10 * second, KEEP)
    made.collect(Collection.MAJOR, 6000).gauge(Gauge.HEAP_USED, 60)
    assert "keep seems to leak" in remarks(made)[0]


def test_a_gauge_that_never_showed_a_leak_does_not_refute_it():
    made = killed(frames=(KEEP, OUTSIDE_HEAP))
    for second in range(31):
        made.now = second * 10**9
        made.gauge(Gauge.HEAP_USED, 5).gauge(Gauge.RESIDENT, 500)
    assert "keep seems to leak" in remarks(made)[0]


@pytest.mark.parametrize("gauge", [Gauge.HEAP_USED, Gauge.RESIDENT])
@pytest.mark.parametrize("read_until", [0, 2])
def test_gauges_speak_for_a_heap_with_too_few_readings(gauge, read_until):
    (found,) = remarks(killed(read_until=read_until, gauge=gauge))
    assert found.startswith("The heap in use" if gauge is Gauge.HEAP_USED else "Resident memory")
    assert "may be a leak" in found
    assert remarks(killed(read_until=read_until, gauge=gauge, full_at=9)) == []


def test_resident_memory_speaks_once_collections_have_stopped():
    made = killed(read_until=0, gauge=Gauge.RESIDENT)
    for second in range(18, 25):
        made.now = second * 10**9
        made.gauge(Gauge.HEAP_USED, second)
    assert "may be a leak" in remarks(made)[0]


def test_room_that_a_heap_took_for_garbage_is_no_growth():
    def level_cache(heap_gain):
        made = Heap()
        for second in range(1, 11):
            made.spend(idle=1000).bytes(Metric.RETAINED, 20, KEEP)
            made.gauge(Gauge.HEAP_SIZE, 20 + heap_gain * second)
            made.gauge(Gauge.RESIDENT, 60 + 12 * second)
        return remarks(made)

    assert level_cache(heap_gain=12) == []
    assert level_cache(heap_gain=0)[0].startswith("Resident memory grew")


@pytest.mark.parametrize("inlined_at", [3, 6, 9])
def test_a_leak_stays_with_its_line_when_a_caller_hides_that_it_inlined_it(inlined_at):
    made = Heap()
    for second in range(1, 13):
        made.spend(idle=1000)
        frames = [HIDING_TICK] if second > inlined_at else [TICK, KEEP]
        for _ in range(4):
            made.bytes(Metric.ALLOCATED, 1, *frames)
        for callee in KEEP, KEEP._replace(line=None):
            made.bytes(Metric.RETAINED, 2 * min(second, inlined_at), TICK, callee)
        made.bytes(Metric.RETAINED, 4 * max(second - inlined_at, 0), HIDING_TICK)
    (found,) = remarks(made)
    assert "keep seems to leak 4.00 MiB/s at app.js:5" in found


def test_a_caller_that_allocates_beside_its_callee_keeps_its_own_leak():
    made = Heap()
    for second in range(1, 13):
        made.spend(idle=1000).bytes(Metric.ALLOCATED, 4, HIDING_TICK)
        made.bytes(Metric.ALLOCATED, 4, TICK, KEEP).bytes(Metric.RETAINED, 8, TICK, KEEP)
        made.bytes(Metric.RETAINED, 4 * second, HIDING_TICK)
    (found,) = remarks(made)
    assert found.startswith("tick seems to leak")


def test_a_heap_that_grows_though_no_line_does_leaks():
    made = Heap()
    for second in range(1, 13):
        made.spend(idle=1000)
        for n in range(second):
            made.bytes(Metric.RETAINED, 3 + (n == 10), js(f"f{n}", 5))
    (found,) = remarks(made)
    assert found.startswith("The heap seems to leak 3.09 MiB/s")
    assert "f10 gained the most" in found


def test_a_leak_of_buffers_that_no_javascript_made_says_what_to_look_for():
    (found,) = remarks(killed(read_until=30, frames=(OUTSIDE_HEAP,)))
    assert found.startswith("Buffers that Node filled seem to leak 10.0 MiB/s")
    assert "'data' listener" in found
    assert "not read" not in found


def test_a_diff_warns_of_a_reading_from_well_before_the_end():
    early, late = (killed(read_until=n).build().showing(Metric.RETAINED) for n in (10, 30))
    difference = compare(late, early)
    assert difference.overall.after == 100 * MIB
    (warning,) = map(str, difference.warnings)
    assert warning.startswith("after: a heap was last read at 10.00 s of 30.00 s")
    assert compare(late, late).warnings == []
