"""How a stall is explained, and the findings about waiting."""

import pytest

from tests.support.profiles import MS, NODE, internal, js, native
from tests.support.waiting import (
    EXEC_SYNC,
    IO,
    ORDERS,
    REQUEST,
    START_UP,
    TIMER,
    USERS,
    Timeline,
    awaiting,
    slow_service,
)
from truestack.analysis.stalls import Activity, stalls
from truestack.analysis.wait_findings import wait_findings
from truestack.model.frames import SHORT_WAITS, UNSEEN_WAIT, Owner
from truestack.model.wall_time import Quota
from truestack.views.finding_wording import message

LIBRARY = js("parse", file="/app/node_modules/yaml/index.js", owner=Owner.DEPENDENCY)


def stall_of(*steps):
    """A step is a method of `Timeline`, a length, and frames."""
    made = Timeline().compute(500, *TIMER, "earlier")
    with made.turn():
        for method, ms, *frames in steps:
            made.spend(queued=ms) if method == "queue" else getattr(made, method)(ms, *frames)
    (stall,) = stalls(made.compute(500, *TIMER, "later").build())
    return stall


def names(stall):
    return [frame.function.name for frame in stall.stack]


def codes(made):
    return [(each.code, each.function.name) for each in wait_findings(made.build())]


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([("compute", 60, "a", "b"), ("compute", 40, "a", "c")], ["b", "a"]),
        ([("compute", 45, "a", "b"), ("compute", 35, "a", "c"), ("compute", 20, "a")], ["a"]),
        ([("compute", 30, "a", "x"), ("compute", 30, "b", "x"), ("compute", 40, "c")], ["x"]),
        ([("compute", 40, "a"), ("compute", 30, "b"), ("compute", 30, "c")], []),
        ([("compute", 40, "a", "r", "r", "r"), ("compute", 60, "a")], ["a"]),
        (
            [("compute", 30, "a", "b"), ("block", 30, "a", "b"), ("compute", 40, "a", "c")],
            ["b", "a"],
        ),
        ([("compute", 90, "a", LIBRARY)], ["a"]),
        ([("compute", 20, "a"), ("queue", 80)], ["a"]),
        ([("compute", 20, "a"), ("block", 80, UNSEEN_WAIT)], []),
        ([("compute", 20, "a"), ("block", 80, SHORT_WAITS)], []),
    ],
)
def test_the_function_is_the_innermost_own_one_with_most_of_the_time(steps, expected):
    assert names(stall_of(*steps)) == expected


def test_what_it_called_and_how_it_spent_the_time():
    assert stall_of(("compute", 90, "a", LIBRARY)).callee == LIBRARY.function
    assert stall_of(("block", 90, "a", *EXEC_SYNC)).callee.name == "execSync"
    collecting = stall_of(
        ("compute", 70, "a", internal("Scavenge", Owner.GC)), ("compute", 30, "a")
    )
    assert (collecting.mostly, names(collecting)) == (Activity.GC, ["a"])
    assert stall_of(("compute", 20, "a"), ("queue", 80)).mostly is Activity.QUEUED


def test_a_function_that_rests_on_doubts_or_on_few_samples_is_marked():
    doubted = js("a", unsure="it may hide inlined functions")
    assert stall_of(("compute", 90, doubted)).unsure
    assert not stall_of(("compute", 80, "a"), ("compute", 20, doubted)).unsure
    assert not stall_of(("compute", 90, doubted, "b")).unsure
    made = Timeline()
    with made.turn():
        made.compute(5, "a").spend(running=95)
    assert stalls(made.build())[0].unsure


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        (TIMER, "timer"),
        (IO, "io"),
        (REQUEST, "request"),
        ((*START_UP, *TIMER), "start-up"),
        ((native("uv_run", NODE),), None),
        ((js("listOnTimeout"),), None),
    ],
)
def test_the_outermost_frames_tell_the_cause(frames, cause):
    assert stall_of(("compute", 60, *frames, "a")).cause == cause


def test_each_fault_of_a_service_is_found():
    assert codes(slow_service()) == [
        ("serial-awaits", "listOrders"),
        ("stall", "callGit"),
        ("sync-call", "callGit"),
        ("stall", "spin"),
    ]


def test_a_healthy_server_has_none():
    made = Timeline()
    with made.turn():
        made.compute(300, *START_UP, "main").block(120, *START_UP, "main", *EXEC_SYNC)
    worker = made.thread(100, 101, "worker")
    with made.turn(worker):
        made.compute(200, "resize", thread=worker).block(300, "take", thread=worker)
    with made.turn():
        made.compute(5, *REQUEST, "handle").spend(queued=70)
    for turn in range(30):
        with made.request(USERS):
            made.block(2, *REQUEST, "log").wait_for(15, awaiting("getUser", 3))
        made.wait_for(100, awaiting("heartbeat", 9, repeats=turn > 0))
    assert codes(made) == []


def test_a_sleep_without_an_event_loop_is_no_sync_call():
    assert codes(Timeline().block(900, "nap")) == []
    assert codes(Timeline().block(900, *START_UP, "nap")) == [("sync-call", "nap")]


def test_many_short_calls_add_up_to_a_finding():
    made = Timeline()
    for _ in range(20):
        made.block(10, *REQUEST, "read").spend(idle=40)
    assert codes(made) == [("sync-call", "read")]


def loop(made, turns, ms=20, work=0):
    for turn in range(turns):
        made.wait_for(ms, awaiting("each", 2, repeats=turn > 0), awaiting("query", 6))
        made.compute(work, "each")
    return made


def test_a_lifelong_loop_is_a_fault_only_in_a_script_that_mostly_waits():
    assert codes(loop(Timeline(exit_status=0), 10)) == [("serial-awaits", "each")]
    assert codes(loop(Timeline(exit_status=-15), 10)) == []
    assert codes(loop(Timeline(exit_status=0), 10, work=30)) == []


def test_a_loop_that_waits_for_commands_is_no_fault():
    made = Timeline(exit_status=0)
    for turn, ms in enumerate((50, 900, 50)):
        made.wait_for(ms, awaiting("obey", 2, repeats=turn > 0))
    assert codes(made) == []


def test_a_slow_route_does_not_hide_anothers_loop():
    made = Timeline()
    with made.request(USERS):
        made.wait_for(5000, awaiting("upstream", 1))
    with made.request(ORDERS):
        loop(made, 8)
    (finding,) = wait_findings(made.build())
    assert (finding.weight, finding.at.line) == (140 * MS, 2)
    assert (finding.arguments["turns"], finding.arguments["route"]) == (8, ORDERS)


@pytest.mark.parametrize(
    ("quota", "words"),
    [
        (None, "Other work had the CPUs"),
        (Quota(0.5, 10 * MS), "Other work had the CPUs"),
        (Quota(0.5, 480 * MS), "limited to 0.5 CPUs, and was throttled for 480 ms"),
    ],
)
def test_throttling_is_named_only_where_it_is_the_cause(quota, words):
    profile = Timeline(quota=quota).spend(running=500, queued=500).build()
    (finding,) = wait_findings(profile)
    assert finding.code == "starved"
    assert "queued for 500 ms, 50% of the wall time" in message(finding, profile)
    assert words in message(finding, profile)
