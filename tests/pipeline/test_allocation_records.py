"""What the records of --allocations prove to be alive, and records that make no sense."""

import numpy as np
import pytest

from tests.support.profiles import internal, js, native
from truestack.model.builder import ProfileBuilder
from truestack.model.events import END_OF_TIME
from truestack.model.profile import SAMPLE, Run
from truestack.pipeline.hooks.allocations.leaves import cut_allocator
from truestack.pipeline.hooks.allocations.lifetimes import Lifetimes
from truestack.pipeline.hooks.allocations.stack_images import StackImage
from truestack.pipeline.hooks.ring import RECORD, Kind, Records

MS = 1_000_000
YOUNG, FULL = 0, 1


def made(number, ms, off_heap=False, size=100):
    return Kind.ALLOCATED, 0, number, 0, off_heap, size, ms * MS


def freed(number, ms):
    return Kind.FREED, 0, number, 0, 0, 0, ms * MS


def collected(kind, began_ms, ms):
    return Kind.COLLECTED, 0, kind, 0, 0, began_ms * MS, ms * MS


def levels(*records, measure=len):
    lifetimes = Lifetimes()
    lifetimes.take(Records(np.array(list(records), RECORD)))
    objects = lifetimes.objects()
    objects["origin"] = objects["site"] = 0
    return {time // MS: measure(found) for time, found in lifetimes.readings(END_OF_TIME, True)}


def steadily(count):
    """An object every 10 ms, each of which outlives a young collection."""
    return [x for n in range(count) for x in (made(n, 10 * n + 1), collected(YOUNG, 0, 10 * n + 2))]


def test_a_leak_is_read_backwards_as_growth():
    found = levels(*steadily(240), collected(FULL, 2400, 2401))
    assert found == {ms: ms // 10 for ms in range(100, 2401, 100)}


def test_a_cache_that_replaces_its_entries_is_level():
    dropped = [freed(n, 2401) for n in range(210)]
    found = levels(*steadily(240), *dropped, collected(FULL, 2400, 2401))
    assert found == {ms: min(ms // 10, 30) for ms in range(100, 2401, 100)}


def mib(objects):
    return objects["bytes"].sum() >> 20


@pytest.mark.parametrize("last_made", [1201, 2402], ids=["before", "during the marking"])
def test_a_growing_map_counts_at_the_size_that_it_had(last_made):
    births = {1: 151, 2: 301, 4: 601, 8: last_made}
    stores = [made(size, ms, size=size << 20) for size, ms in births.items()]
    dropped = [freed(size, 2405) for size in (1, 2, 4)]
    found = levels(*stores, *dropped, collected(FULL, 2400, 2405), measure=mib)
    assert found == {
        ms: max((size for size, born in births.items() if born <= ms), default=0)
        for ms in range(100, 2401, 100)
    }


def test_a_large_object_that_died_before_the_next_was_made_is_no_earlier_store():
    first = made(1, 100, size=1 << 20), freed(1, 500), collected(YOUNG, 0, 501)
    found = levels(*first, made(2, 2350, size=2 << 20), collected(FULL, 2400, 2401), measure=mib)
    assert {ms: size for ms, size in found.items() if size} == {2400: 2}


def test_garbage_that_waited_for_a_full_collection_never_counts():
    dropped = [freed(n, 2401) for n in range(240)]
    assert set(levels(*steadily(240), *dropped, collected(FULL, 2400, 2401)).values()) == {0}


def test_a_fall_between_two_collections_is_given_no_time():
    dropped = [freed(n, 2401) for n in range(100)]
    found = levels(
        *steadily(120), collected(FULL, 1200, 1201), *dropped, collected(FULL, 2400, 2401)
    )
    assert list(found.items())[-2:] == [(1200, 120), (2400, 20)]


def test_nothing_is_read_beyond_the_last_full_collection():
    assert levels(*steadily(240)) == {}


def test_what_was_made_during_the_marking_is_not_proved():
    assert levels(made(1, 1), made(2, 7), collected(FULL, 5, 9)) == {5: 1}


def test_a_buffer_that_a_sweeper_frees_later_was_dead():
    records = made(1, 1, True), made(2, 2, True), collected(FULL, 5, 6), freed(1, 9), made(3, 99)
    assert levels(*records) == {5: 1}
    # A thread that is killed at once has told of no sweeping.
    assert levels(*records[:3]) == {5: 0}


def test_an_allocation_that_v8_tried_twice_has_the_same_stack():
    builder, push = ProfileBuilder(Run("perf")), js("push", 3)
    retry = native("absl::InvokeObject<v8::internal::HeapAllocator::AllocateRawSlowPath(int)>")
    samples = np.zeros(1, SAMPLE)
    samples["stack"] = builder.stack([push, internal("Grow"), retry, internal("AllocateRaw")])
    cut_allocator(builder, samples, 14_000_000)
    assert samples["stack"][0] == builder.stack([push])


@pytest.mark.parametrize("seed", range(20))
def test_random_records_do_no_harm(seed):
    random = np.random.default_rng(seed)
    slots = np.frombuffer(random.bytes(300 * RECORD.itemsize), RECORD).copy()
    slots["kind"] = random.integers(Kind.SAMPLING, Kind.UNRECORDED + 1, len(slots))
    for name, limit in ("payload_size", 200), ("a", 5), ("wide", 10**10), ("time", 10**10):
        slots[name] %= limit
    rows, data = StackImage(1, 1).samples(Records(slots))
    assert (rows["stack_offset"] + rows["stack_size"] <= len(data)).all()
    times = list(levels(*slots.tolist()))
    assert times == sorted(times)
