"""Metrics stay apart, and labels and readings survive whatever is done to a profile."""

import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.metrics import FILES, KIB, STARTED, USERS, add, every_metric, read_heap
from tests.support.profiles import MS, Sketch, profile_of
from truestack.analysis.amounts import unit_of
from truestack.analysis.diff import compare
from truestack.analysis.gate import apply_gate
from truestack.analysis.merge import merge
from truestack.analysis.moments import parse_moment
from truestack.analysis.selection import Selection, SelectionError, select
from truestack.analysis.summing import summed
from truestack.errors import TruestackError
from truestack.model.metrics import Measure, Metric, Unit


def values(profile, **filters):
    """By innermost function."""
    chosen, found = select(profile, Selection(**filters)), Counter()
    for sample in chosen.samples:
        found[chosen.stack(sample["stack"])[-1].function.name] += int(sample["value"])
    return found


def retained(profile, **filters):
    return {
        name: size / KIB
        for name, size in values(profile, metric=Metric.RETAINED, **filters).items()
    }


def date(seconds):
    return datetime.fromtimestamp(STARTED + seconds, UTC)


def test_retained_is_the_last_reading_in_the_chosen_time():
    profile = every_metric().build()
    assert retained(profile) == {"cache": 300, "log": 10}
    assert retained(profile, until=57 * MS) == {"cache": 100, "buffer": 50}
    assert retained(profile, until=55 * MS) == retained(profile, since=58 * MS) == {}


def test_what_was_freed_does_not_come_back_through_a_filter():
    profile = every_metric().build()
    assert retained(profile, focus=["buffer"]) == {}
    narrowed = select(profile, Selection(focus=["buffer"]))
    assert retained(narrowed) == {}
    assert retained(narrowed, until=57 * MS) == {"buffer": 50}
    assert retained(read_heap(every_metric(), {}).build()) == {}


def test_each_heap_counts_once_also_across_joined_windows():
    first, second = Sketch(started=STARTED), Sketch(started=STARTED + 60)
    read_heap(first, {"jobs": 7 * KIB}, first.thread(100, 101, "worker"))
    read_heap(first, {"cache": 1 * KIB})
    read_heap(second, {"cache": 2 * KIB})
    read_heap(second, {"cache": 30 * KIB}, second.thread(200, 200, "child"))
    joined = merge([second.build(), first.build()])
    assert joined.metric is Metric.RETAINED
    assert retained(joined) == {"jobs": 7, "cache": 32}


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        ([("route", USERS)], "render"),
        ([("route", USERS), ("route", FILES)], "render zip"),
        ([("route", FILES), ("version", "1")], "zip"),
        ([("route", "GET *")], "render zip"),
        ([("route", "")], "main"),
        ([("route", ""), ("version", "1")], ""),
    ],
)
def test_labels_choose_samples(labels, names):
    assert list(values(every_metric().build(), labels=labels)) == names.split()


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"labels": [("route", "GET")]}, "its values are 'GET /users/:id', 'GET /files/"),
        ({"labels": [("rout", "x")]}, "labels are 'route', 'version'"),
        ({"metric": Metric.BLOCKED, "event": "cpu-clock"}, "blocked time has no events"),
    ],
)
def test_a_filter_that_cannot_match_says_what_would(filters, message):
    with pytest.raises(SelectionError, match=message):
        values(every_metric().build(), **filters)


def test_merging_keeps_every_metric_and_renumbers_labels():
    other = Sketch(events=["faults", "cpu-clock"])
    add(other, Metric.BLOCKED, 9 * MS, "lock", route="POST /", host="b").deopt("lock")
    joined = merge([other.build(), every_metric().build()])
    assert (joined.metric, joined.metrics) == (Metric.CPU, list(Metric))
    assert values(joined) == values(every_metric().build())
    for label, expected in [
        (("host", "b"), {"lock": 9 * MS}),
        (("route", FILES), {"execSync": 300 * MS}),
    ]:
        assert values(joined, metric=Metric.BLOCKED, labels=[label]) == expected
    assert not joined.other_samples["event"].any()
    [deopt] = select(joined, Selection(labels=[("host", "b")])).deopts
    assert deopt.function.name == "lock"


def test_summing_keeps_the_metric_and_the_labels():
    chance, made = random.Random(1), Sketch()
    made.thread(100, 101, "worker")
    for _ in range(300):
        labels = chance.choice([{}, {"route": USERS}, {"route": FILES}])
        size, name, thread = chance.randrange(1, 9999), chance.choice("abc"), chance.randrange(2)
        add(made, Metric.ALLOCATED, size, name, times=400, thread=thread, **labels)
    profile = made.build()
    short = summed(profile)
    assert (len(short.samples), unit_of(short)) == (18, Unit.BYTES)
    filters = {"labels": [("route", FILES)], "threads": ["worker"]}
    assert values(short, **filters) == values(profile, **filters) != {}


def test_an_event_has_the_unit_that_its_source_declares():
    made = Sketch(events=["misses"], measures={"misses": Measure(Unit.COUNT, is_clock=False)})
    assert unit_of(made.run_for(5, "f").build()) is Unit.COUNT
    sparse = Sketch().run_for(1, "long", weight_ns=9 * MS).run_for(5, "brief", weight_ns=0)
    assert unit_of(sparse.build()) is Unit.NANOSECONDS
    own_clock = profile_of(
        {"f": 1}, events=["beat"], measures={"beat": Measure(Unit.NANOSECONDS, True)}
    )
    assert merge([profile_of({"f": 1}), own_clock]).run.events == ["cpu-clock"]


def test_dates_find_their_samples_after_merges_closed_the_pauses():
    a, b, c, d = (profile_of({name: 10}, started=STARTED + 60 * n) for n, name in enumerate("abcd"))
    for joined in (merge([d, a, c, b]), merge([merge([a, b]), merge([c, d])])):
        assert values(joined, since=date(30), until=date(120.004)) == {"b": 10 * MS, "c": 4 * MS}
        assert values(joined, since=date(180.007)) == {"d": 3 * MS}
        assert values(joined, until=date(-1)) == {}
    undated, interleaved = merge([a, profile_of({"e": 1})]), merge([merge([a, c]), b])
    for joined in (undated, interleaved):
        with pytest.raises(SelectionError, match="does not tell the date"):
            values(joined, since=date(30))


def test_moments_are_lengths_or_dates():
    assert [parse_moment(text) for text in ("1.5", "200ms", "2h")] == [1.5e9, 2e8, 7.2e12]
    assert parse_moment("2023-11-15T00:13:20+02:00") == date(0)
    earliest, moment = datetime.now(UTC), parse_moment("10m ago")
    assert earliest <= moment + timedelta(minutes=10) <= datetime.now(UTC)
    for text in ("", "soon", "nan", "-1", "2023-13-01", "1e30d ago"):
        with pytest.raises(ValueError, match="is no moment"):
            parse_moment(text)


@pytest.mark.parametrize(
    ("metric", "value", "before", "after", "fails"),
    [
        (Metric.AWAITED, 100 * MS, 1, 4, True),
        (Metric.AWAITED, 10 * MS, 100, 103, False),
        (Metric.ALLOCATED, 64 * KIB, 200, 400, True),
        (Metric.ALLOCATED, 64 * KIB, 4, 8, False),
    ],
)
def test_the_gate_tells_growth_from_chance(metric, value, before, after, fails):
    runs = [add(Sketch(), metric, value, "work", times=times).build() for times in (before, after)]
    difference = compare(*runs)
    assert (difference.unit, difference.overall.delta) == (metric.unit, (after - before) * value)
    assert apply_gate(difference, 2).failed is fails


def test_one_large_object_hides_no_growth_beside_it():
    before, after = (
        add(
            add(Sketch(), Metric.ALLOCATED, 50 << 20, "table"),
            Metric.ALLOCATED,
            64 * KIB,
            "work",
            times=times,
        ).build()
        for times in (400, 800)
    )
    assert [row.function.name for row in apply_gate(compare(before, after), 10).functions] == [
        "work"
    ]


def test_two_metrics_are_never_compared():
    memory = add(Sketch(), Metric.ALLOCATED, KIB, "f").build()
    with pytest.raises(
        TruestackError, match="CPU time with allocated memory; --metric takes allocated"
    ):
        compare(every_metric().build(), memory)
