"""Rows of memory and collections through thinning, filters, merging and the store."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from truestack import store
from truestack.analysis.joining import join_windows
from truestack.analysis.merge import merge
from truestack.analysis.selection import Selection, select
from truestack.errors import FormatError
from truestack.model.builder import ProfileBuilder
from truestack.model.frames import Frame, Function, Kind, Owner
from truestack.model.memory import COLLECTION, READING, Collection, Gauge
from truestack.model.profile import Process, Run, Thread
from truestack.pipeline.gauges.estimates import estimated_collections
from truestack.pipeline.gauges.thinning import Rows, summed_collections, thinned_readings
from truestack.runtimes.v8.heap.memory import UnreadableError
from truestack.runtimes.v8.heap.pauses import between
from truestack.runtimes.v8.heap.tracer import Account, Event, Ring

MS = 10**6
MINOR, MAJOR = Collection.MINOR, Collection.MAJOR


def pause(time, span, thread=0, kind=MINOR):
    return time, span, span, 0, thread, 1, kind, 1


def two_threads(started=100.0):
    builder = ProfileBuilder(Run("perf", started=started, wall_ns=100 * MS))
    process = builder.add_process(Process(7, "node"))
    for tid, name in (7, "main"), (8, "worker"):
        builder.add_thread(Thread(process, tid, name))
    return builder


def stack(builder, *names):
    return builder.stack(Frame(Function(name, Kind.NATIVE, Owner.OWN)) for name in names)


def made(started=100.0, reading=(60 * MS, 1, Gauge.HEAP_SIZE, 30)):
    builder = two_threads(started)
    builder.add_sample(0, MS, 0, stack(builder, "main"))
    readings = [(10 * MS, 0, Gauge.RESIDENT, 90), (20 * MS, 0, Gauge.HEAP_SIZE, 20), reading]
    builder.tables["memory"].append(np.array(readings, READING))
    pauses = [pause(10 * MS, 10 * MS), pause(40 * MS, 20 * MS, thread=1)]
    builder.tables["collections"].append(np.array(pauses, COLLECTION))
    return builder.build(0)


@pytest.mark.parametrize(
    ("selection", "sizes", "spans_ms"),
    [
        (Selection(threads=["worker"]), [90, 30], [20]),
        (Selection(start_ns=15 * MS, end_ns=40 * MS), [20], [10]),
        (Selection(focus=["main"]), [90, 20, 30], []),
    ],
)
def test_filters(selection, sizes, spans_ms):
    chosen = select(made(), selection)
    assert chosen.memory["bytes"].tolist() == sizes
    assert (chosen.collections["span_ns"] // MS).tolist() == spans_ms


def test_runs_keep_their_threads_and_windows_share_them():
    parts = [made(), made(started=100.1)]
    assert merge(parts).collections["thread"].tolist() == [0, 1, 2, 3]
    joint = join_windows(parts)
    assert joint.collections["thread"].tolist() == [0, 1, 0, 1]
    assert np.rint(joint.memory["time_ns"] / MS).tolist() == [10, 20, 60, 110, 120, 160]


@pytest.mark.parametrize("reading", [(0, 0, 9, 1), (0, 5, 0, 1), (0, 0, 0, -1)])
def test_an_impossible_reading_is_refused(tmp_path, reading):
    store.save(made(reading=reading), tmp_path / "saved")
    with pytest.raises(FormatError, match="damaged"):
        store.load(tmp_path / "saved")


def test_an_endless_window_keeps_few_readings_and_its_extremes():
    sizes = np.random.default_rng(1).integers(1, 10**9, 20_000).tolist()
    rows = Rows(READING, thinned_readings, most=512)
    for index, size in enumerate(sizes):
        rows.add((index * 100 * MS, index % 2, Gauge.RESIDENT, size))
    kept = rows.take()
    assert 100 < len(kept) <= 1024
    assert {min(sizes), max(sizes), *sizes[-2:]} <= set(kept["bytes"].tolist())
    assert np.diff(np.sort(kept["time_ns"])).max() < len(sizes) * 100 * MS / 20


def test_summed_pauses_keep_their_totals_and_the_long_ones():
    spans = np.random.default_rng(2).integers(1, 9 * MS, 20_000)
    spans[::1000] = 70 * MS
    rows = Rows(COLLECTION, summed_collections, most=512)
    for index, span in enumerate(spans.tolist()):
        rows.add(pause(index * 100 * MS, span, kind=MAJOR if index % 3 else MINOR))
    kept = rows.take()
    assert len(kept) <= 1024
    minors = kept[kept["kind"] == MINOR]
    assert (minors["count"].sum(), minors["span_ns"].sum()) == (len(spans[::3]), spans[::3].sum())
    assert ((kept["span_ns"] == 70 * MS) & (kept["count"] == 1)).sum() == 20


def test_estimates_are_runs_of_samples_that_no_counter_covers():
    builder = two_threads()
    collects = "main", "v8::internal::Heap::CollectGarbage"
    stacks = {
        ".": stack(builder, "main"),
        "c": stack(builder, *collects),
        "s": stack(builder, *collects, "v8::internal::Heap::Scavenge"),
        "M": stack(builder, *collects, "v8::internal::Heap::MarkCompact"),
    }
    for thread in 0, 1:
        for index, letter in enumerate(".ss..cMMc.c."):
            builder.add_sample(index * MS, MS, thread, stacks[letter])
    rows = estimated_collections(builder, {1: (0, 9 * MS)})
    assert rows[["thread", "kind", "span_ns", "exact"]].tolist() == [
        (0, MINOR, 2 * MS, 0),
        (0, MAJOR, 4 * MS, 0),
        (0, Collection.UNKNOWN, MS, 0),
        (1, Collection.UNKNOWN, MS, 0),
    ]


def account_after(history):
    """What V8 holds after these: (0 for minor, or 1 or 2 for a major one's ring; microseconds)."""
    events, rings, now = [], ([], []), MS
    for index, (sort, length) in enumerate(history):
        events.append(Event(now + MS, now := now + MS + 1000 * length, sort > 0, index + 1, 99))
        if sort:
            rings[sort - 1].append((index + 1, 1000 * length))
    minors, majors = ([x for x in events if x.is_major is major] for major in (False, True))
    return events, Account(
        now,
        len(minors),
        len(majors),
        *(sum(x.end - x.start for x in each) for each in (minors, majors)),
        tuple(events[-2:]),
        majors[-1].end if majors else 0,
        tuple(Ring(len(ring) % 10, tuple(ring[-10:])) for ring in rings),
    )


HISTORY = st.lists(st.tuples(st.integers(0, 2), st.integers(10, 90_000)), max_size=40)


@given(HISTORY, HISTORY)
def test_pauses_between_two_accounts_are_those_that_happened(earlier, later):
    events, after = account_after(earlier + later)
    pauses, _ = between(account_after(earlier)[1], after)
    for kind in MINOR, MAJOR:
        true = [x for x in events[len(earlier) :] if x.is_major is (kind is MAJOR)]
        found = [x for x in pauses if x.kind is kind]
        assert sum(x.number for x in found) == len(true)
        assert sum(x.span for x in found) == sum(x.end - x.start for x in true)
        for row in (x for x in found if x.number == 1):
            starts = [x.start for x in true if x.end - x.start == row.span]
            assert any(row.time <= start <= row.time + row.error for start in starts)


@pytest.mark.parametrize("change", [{"minors": 0}, {"major_ns": 5 * MS}, {"minor_ns": 10**12}])
def test_accounts_that_disagree_are_refused(change):
    _, after = account_after([(0, 500), (1, 9000), (0, 700)])
    with pytest.raises(UnreadableError):
        between(Account(0), after._replace(**change))
