"""Threads' states, stalls and requests through filters, merges and the windows of a recording."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.profiles import MS, named_stacks, native
from tests.support.waiting import ORDERS, REPORT, USERS, Timeline, slow_service
from truestack.analysis.certainty import certainty
from truestack.analysis.folding import fold
from truestack.analysis.history import History
from truestack.analysis.joining import join_windows
from truestack.analysis.merge import merge
from truestack.analysis.routes import label_costs, slowest_requests
from truestack.analysis.selection import Selection, SelectionError, select
from truestack.analysis.stalls import stalls
from truestack.analysis.summing import summed
from truestack.analysis.thread_states import Condition, condition, main_thread, thread_states
from truestack.model.frames import SHORT_WAITS
from truestack.model.metrics import FOR_WORK, Metric
from truestack.model.profile import End
from truestack.model.wall_time import Quota

SERVICE = slow_service(started=1e9).build()


def in_ms(values):
    return [value / MS for value in values]


def between(start, end, **others):
    return select(SERVICE, Selection(start_ns=start * MS, end_ns=end * MS, **others))


def total(profile, metric):
    return profile.showing(metric).samples["value"].sum() / MS


def costs(profile):
    return {
        row.value: [row.requests, *in_ms(row.times_ns.values())] for row in label_costs(profile)
    }


def test_states_and_routes_add_up():
    assert in_ms(thread_states(SERVICE)[main_thread(SERVICE)]) == [360, 1290, 330, 20, 0]
    assert list(costs(SERVICE).items()) == [
        (ORDERS, [2, 20, 0, 400]),
        (REPORT, [1, 10, 300, 0]),
        (USERS, [10, 50, 0, 150]),
        (None, [0, 280, 30, 0]),
    ]
    assert [row.unsure for row in label_costs(SERVICE)] == [20 / 420, 0, 0, 0]


def test_a_range_cuts_waits_and_states_and_keeps_stalls_whole():
    part = between(1000, 1250)
    assert part.showing(Metric.BLOCKED).samples[["time_ns", "weight_ns"]].tolist() == [
        (1000 * MS, 210 * MS)
    ]
    assert in_ms(thread_states(part)[0]) == [0, 40, 210, 0, 0]
    assert stalls(part, SERVICE) == [stalls(SERVICE)[1]]
    assert slowest_requests(part, whole=SERVICE) == slowest_requests(SERVICE, 1)


@given(st.lists(st.integers(1, 1999), max_size=4, unique=True))
def test_adjoining_ranges_share_out_every_time(cuts):
    edges = [0, *sorted(cuts), 2000]
    parts = list(map(between, edges, edges[1:]))
    for metric in (Metric.CPU, Metric.BLOCKED, Metric.AWAITED):
        assert sum(total(part, metric) for part in parts) == total(SERVICE, metric)
    states = np.sum([thread_states(part)[0] for part in parts], axis=0)
    assert states == pytest.approx(thread_states(SERVICE)[0], abs=len(parts))
    assert all((np.diff(part.all_samples["time_ns"]) >= 0).all() for part in parts)


def test_a_sum_of_short_waits_is_never_spread():
    assert (
        total(between(1500, 1501), Metric.BLOCKED),
        total(between(1501, 1600), Metric.BLOCKED),
    ) == (30, 0)


def test_the_certainty_of_waits_goes_by_their_time():
    made = Timeline().block(90, "read").block(10, SHORT_WAITS, count=500, end=End.NO_STACK)
    found = certainty(made.build().showing(Metric.BLOCKED))
    assert (found.samples, found.complete, found.ends) == (501, 0.9, {End.NO_STACK: 500})


def test_waiting_for_work_is_shown_only_when_asked_for():
    blocked = select(SERVICE, Selection(metric=Metric.BLOCKED))
    assert total(blocked, Metric.BLOCKED) == 330
    asked = select(blocked, Selection(labels=[FOR_WORK]))
    assert named_stacks(asked) == {"worker;futex_wait": 1}
    both = select(SERVICE, Selection(labels=[FOR_WORK, (FOR_WORK[0], "")]))
    assert total(both, Metric.BLOCKED) == 2330


def test_a_thread_takes_its_tables_along():
    pool = select(SERVICE, Selection(threads=["101"]))
    assert (list(thread_states(pool)), len(pool.stalls), len(pool.requests)) == ([1], 0, 0)
    assert main_thread(pool) is None


@pytest.mark.parametrize(
    "selection",
    [Selection(labels=[("route", REPORT)]), Selection(requests=[13]), Selection(focus=["callGit"])],
)
def test_a_choice_of_work_keeps_its_stalls_and_claims_no_states(selection):
    part = select(SERVICE, selection)
    assert [stall.function.name for stall in stalls(part, SERVICE)] == ["callGit"]
    assert (thread_states(part), total(part, Metric.BLOCKED)) == ({}, 300)
    assert len(part.requests) == (13 if selection.focus else 1)


def test_a_request_keeps_the_stalls_that_held_it_up():
    made = Timeline()
    with made.request(USERS), made.turn():
        made.spend(running=80)
    with made.turn():
        made.compute(90, "later")
    assert select(made.build(), Selection(requests=[1])).stalls["span_ns"].tolist() == [80 * MS]


def test_the_part_of_a_request_that_passed_in_stalls():
    made = Timeline().spend(running=500)
    for start, span in ((0, 100), (98, 62), (300, 100)):
        made.row("stalls", time_ns=start * MS, span_ns=span * MS)
    for id_, (start, span) in enumerate(((50, 300), (170, 100), (310, 20)), 1):
        made.row("requests", time_ns=start * MS, span_ns=span * MS, id=id_, count=1)
    profile = made.build()
    assert in_ms(each.stalled_ns for each in slowest_requests(profile)) == [160, 0, 20]
    for stall in stalls(profile):
        start, end = stall.alone_ns
        assert stalls(select(profile, Selection(start_ns=start, end_ns=end)), profile) == [stall]


def test_a_route_is_not_given_the_stall_of_another():
    made = Timeline()
    with made.turn():
        for route, ms in ((USERS, 3), (REPORT, 90)):
            with made.request(route):
                made.compute(ms, "work")
    parts = (select(made.build(), Selection(labels=[("route", r)])) for r in (USERS, REPORT))
    assert [len(part.stalls) for part in parts] == [0, 1]


def test_a_request_that_is_not_there_is_an_error():
    with pytest.raises(SelectionError, match="no request 14"):
        select(SERVICE, Selection(requests=[14]))


def test_a_merge_keeps_the_tables_and_the_requests_apart():
    other = Timeline(started=2e9, quota=Quota(0.5, 7))
    with other.request("GET /other"), other.turn():
        other.compute(60, "work")
    joint = merge([other.build(), SERVICE])
    assert costs(joint) == costs(SERVICE) | {"GET /other": [1, 60, 0, 0]}
    assert sorted(joint.requests["id"]) == list(range(1, 15))
    for request in slowest_requests(joint):
        opened = select(joint, Selection(requests=[request.id]))
        assert list(costs(opened)) == [request.route]
        assert sum(request.times_ns.values()) == request.span_ns
    found = [(each.time_ns // MS, each.function.name) for each in stalls(joint)]
    assert found == [(0, "setUp"), (900, "callGit"), (1300, "spin"), (2000, "work")]
    assert [row.wall // MS for row in thread_states(joint).values()] == [2000, 60, 2000]
    assert (joint.run.quota, joint.run.loops_watched) == (Quota(0.5, 7), True)
    assert SERVICE.requests["id"].tolist() == list(range(1, 14))


def windows_of_one_long_turn(count):
    """The stall and its request are in the last, and began in the first."""
    windows = []
    for index in range(count):
        made = Timeline(started=1e9 + index / 8, quota=Quota(1, MS))
        made.run_for(125, "work", request=7, labels=made.builder.labels({"route": USERS}))
        made.row("stretches", span_ns=125 * MS, running_ns=125 * MS)
        if index == count - 1:
            whole = {"time_ns": -index * 125 * MS, "span_ns": count * 125 * MS}
            made.row("stalls", **whole)
            made.row("requests", **whole, labels=1, id=7, count=1)
        windows.append(made.build())
    return windows


def history_of(windows):
    history = History(2)
    for window in windows:
        history = history.adding(window)
    return history.whole()


@pytest.mark.parametrize("join", [join_windows, history_of])
def test_windows_share_their_threads_and_requests(join):
    joint = join(windows_of_one_long_turn(16))
    assert {thread: in_ms(row) for thread, row in thread_states(joint).items()} == {
        0: [2000, 0, 0, 0, 0]
    }
    ((stall,), (request,)) = stalls(joint), slowest_requests(joint)
    assert (stall.function.name, stall.unsure, stall.route) == ("work", False, USERS)
    assert (request.id, request.times_ns[Metric.CPU]) == (7, 2000 * MS)
    assert joint.run.quota == Quota(1, 16 * MS)


def test_summing_keeps_requests():
    rows = np.repeat(SERVICE.samples, 300)
    shorter = summed(replace(SERVICE, samples=rows))
    assert len(shorter.samples) < len(rows) / 2
    assert total(select(shorter, Selection(requests=[13])), Metric.CPU) == 3000


def test_folding_keeps_async_frames():
    folded = fold(SERVICE.showing(Metric.AWAITED))
    assert [frame.awaits for frame in folded.stack(folded.samples["stack"][0])] == [0, 1, 1]


@pytest.mark.parametrize(
    ("states", "expected"),
    [
        ({"running": 900, "idle": 100}, Condition.COMPUTING),
        ({"running": 50, "idle": 900, "queued": 50}, Condition.IDLE),
        ({"running": 100, "blocked": 900}, Condition.BLOCKED),
        ({"running": 500, "queued": 500}, Condition.STARVED),
        ({"running": 30, "queued": 60, "blocked": 60}, Condition.COMPUTING),
    ],
)
def test_what_explains_a_run(states, expected):
    assert condition(Timeline().spend(**states).build()) is expected


@pytest.mark.parametrize(("ms", "expected"), [(990, Condition.COMPUTING), (99, Condition.BLOCKED)])
def test_a_native_first_thread_that_outsleeps_a_busy_one_is_no_fault(ms, expected):
    made = Timeline().block(1000, native("select"))
    made.compute(ms, "loop", thread=made.thread(100, 101, "scheduler"))
    assert condition(made.build()) is expected


def test_a_thread_that_joins_a_busy_one_is_no_fault():
    made = Timeline().spend(blocked=1000, running=10)
    made.spend(made.thread(100, 101, "worker"), running=1000)
    assert condition(made.build()) is Condition.COMPUTING


def test_the_main_thread_is_not_a_launchers_or_a_childs():
    made = Timeline()
    npm, server, child = (made.thread(pid, pid, "node") for pid in (200, 300, 400))
    made.block(5000, native("wait4"))
    made.compute(200, "npm", thread=npm).spend(npm, idle=4800)
    made.compute(50, "serve", thread=server).block(900, "exec", thread=server)
    made.spend(server, idle=3000)
    made.compute(800, "build", thread=child)
    assert main_thread(made.build()) == server
