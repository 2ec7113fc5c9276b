"""Long waits, overlapping waits and async callers, as the real viewers show them."""

import gzip
import json

import pytest

from tests.exports.cases import exported
from tests.exports.test_viewers import VIEWERS
from tests.support import viewers
from tests.support.command import truestack
from tests.support.memory import MIB, leaking_service
from tests.support.profiles import MS, Sketch, js
from tests.support.waiting import ORDERS, REPORT, USERS, slow_service
from truestack.model.metrics import Metric
from truestack.views.exports.catalog import FORMATS

HANDLER, LOAD = js("handler", 3, awaits=True), js("load", 7, start=6, awaits=True)


def wait(made, start_ms, length_ms, *frames, metric=Metric.AWAITED, thread=0, **columns):
    stack = made.builder.stack(frames)
    made.builder.add_sample(start_ms * MS, length_ms * MS, thread, stack, metric=metric, **columns)
    return made


def overlapping():
    """Three requests wait at once, and after a pause a fourth."""
    made = Sketch().run_for(4, HANDLER, js("load", 8, start=6))
    wait(made, 10, 300, HANDLER, LOAD, request=1)
    wait(made, 20, 300, HANDLER, LOAD, request=2)
    wait(made, 100, 50, HANDLER, request=3)
    return wait(made, 800, 40, HANDLER, request=3).build()


@pytest.mark.parametrize("name", VIEWERS)
def test_waits_that_overlap_add_up_under_their_async_callers(name, tmp_path):
    totals = VIEWERS[name](exported(overlapping().showing(Metric.AWAITED), name, tmp_path))
    assert totals == {"(async)": (0, 690), "handler": (90, 690), "load": (600, 600)}


def test_a_marker_stands_before_each_async_frame_and_no_other(tmp_path):
    made = Sketch().run_for(4, HANDLER._replace(unsure="stale"), LOAD, "parse")
    made.run_for(2, "handler", js("load", start=6))
    assert exported(made.build(), "folded", tmp_path).read_text().splitlines() == [
        "(async);(unsure);handler;(async);load;parse 4",
        "handler;load 2",
    ]


def test_jsonl_tells_async_frames_and_requests(tmp_path):
    def rows(profile):
        lines = exported(profile, "jsonl", tmp_path).read_text().splitlines()
        return [
            (row["request"], row["weight_ms"], [frame["async"] for frame in row["frames"]])
            for row in map(json.loads, lines)
        ]

    assert rows(overlapping()) == [(None, 4, [True, False])]
    assert sorted(rows(overlapping().showing(Metric.AWAITED))) == [
        (1, 300, [True, True]),
        (2, 300, [True, True]),
        (3, 90, [True]),
    ]


def test_a_range_in_firefox_has_its_part_of_each_wait(tmp_path):
    path = exported(overlapping().showing(Metric.AWAITED), "firefox", tmp_path)
    with viewers.firefox(path) as ask:
        # The viewer counts from the first sample, which is at 10 ms.
        ask("zoom", "push", "0.1095,0.7995")
        functions = ask("thread", "functions", "--thread", "t-0", "--limit", "0")["functions"]
    own = {each["name"]: each["selfSamples"] for each in functions}
    assert own == {"(async)": 0, "load": 190 + 200, "handler": 30 + 10}


def test_firefox_gets_no_stack_between_waits_and_a_bounded_number_of_samples(tmp_path):
    hour = 3_600_000
    made = wait(Sketch(), 0, hour, js("sleep"), metric=Metric.BLOCKED)
    wait(made, 2 * hour, 5, js("read"), metric=Metric.BLOCKED)
    [thread] = json.loads(exported(made.build(), "firefox", tmp_path).read_bytes())["threads"]
    samples = thread["samples"]
    assert samples["length"] < 210_000
    assert sum(samples["weight"]) == hour + 5
    assert samples["stack"][-4:] == [0, None, None, 1]
    assert samples["time"][-3] == hour


def test_speedscope_opens_on_the_thread_that_waited_longest(tmp_path):
    made = Sketch()
    wait(made, 0, 500, js("sleep"), metric=Metric.BLOCKED, thread=made.thread(100, 101, "worker"))
    wait(made, 0, 9, js("read"), metric=Metric.BLOCKED, count=30)
    document = json.loads(exported(made.build(), "speedscope", tmp_path).read_bytes())
    assert [each["endValue"] for each in document["profiles"]] == [500 * MS, 9 * MS]


def test_firefox_has_stalls_and_requests_as_markers_over_their_length(tmp_path):
    with viewers.firefox(exported(slow_service().build(), "firefox", tmp_path)) as ask:
        [thread] = ask("thread", "list")["threads"]
        options = ("--thread", thread["threadHandle"], "--list", "--limit", "0")
        markers = ask("thread", "markers", *options)["flatMarkers"]
    stalls = [each for each in markers if each["name"] == "Stall"]
    assert [(each["duration"], each["data"]["function"]) for each in stalls] == [
        (100, "setUp"),
        (310, "callGit"),
        (200, "spin"),
    ]
    assert stalls[2]["label"].startswith("spin: began with a timer")
    requests = [each for each in markers if each["name"] == "Request"]
    assert [(each["label"], each["duration"]) for each in requests] == [
        *[(USERS, 20)] * 10,
        *[(ORDERS, 210)] * 2,
        (REPORT, 310),
    ]
    assert (requests[-1]["data"]["cpu"], requests[-1]["data"]["blocked"]) == (10, 300)


@pytest.mark.exhaustive
def test_firefox_has_memory_as_a_counter_and_collections_as_markers(tmp_path):
    path = exported(leaking_service().build(), "firefox", tmp_path)
    with viewers.firefox(path) as ask:
        [thread] = ask("thread", "list")["threads"]
        options = ("--thread", thread["threadHandle"], "--list", "--limit", "0")
        markers = ask("thread", "markers", *options)["flatMarkers"]
    pauses = [each for each in markers if each["name"] == "Collection"]
    assert [each["duration"] for each in pauses if each["label"] == "major"] == [80]
    assert sum(each["data"]["count"] for each in pauses) == 201
    [counter] = json.loads(path.read_text())["counters"]
    assert sum(counter["samples"]["count"]) == 191 * MIB


def test_a_filter_does_not_change_what_a_marker_says_and_it_needs_no_samples(tmp_path):
    path = slow_service().save(tmp_path / "saved")
    result = truestack("export", path, "-f", "firefox", "--time", "1000ms-1100ms")
    [thread] = json.loads(result.stdout)["threads"]
    assert thread["samples"]["length"] == 0
    stall, request = thread["markers"]["data"]
    assert "10 ms running, 300 ms blocked" in stall["summary"]
    assert request["blocked"] == 300


@pytest.mark.parametrize("name", sorted(FORMATS.keys() - {"html"}))
def test_a_default_export_has_no_waits_and_no_thread_that_only_waited(name, tmp_path):
    text = exported(slow_service().build(), name, tmp_path).read_bytes()
    text = gzip.decompress(text) if name == "pprof" else text
    assert b"rebuildCache" in text
    assert [word for word in (b"libuv-worker", b"epoll_pwait", b"query") if word in text] == []
