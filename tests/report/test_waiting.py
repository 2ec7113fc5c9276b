"""What the commands and the API say of waiting, on profiles made by hand."""

import io
import json
import re
import shlex

import pytest

import truestack as api
from tests.support.command import truestack
from tests.support.profiles import Sketch
from tests.support.waiting import (
    EXEC_SYNC,
    ORDERS,
    REPORT,
    TIMER,
    USERS,
    Timeline,
    awaiting,
    slow_service,
)
from truestack.analysis.diff import compare
from truestack.analysis.gate import apply_gate
from truestack.analysis.history import History
from truestack.model.metrics import Metric
from truestack.views.live.board import Board
from truestack.views.live.pages import draw
from truestack.views.terminal.summary import print_summary


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return slow_service().save(tmp_path_factory.mktemp("waiting") / "p.truestack")


def document(*arguments, **options):
    return json.loads(truestack(*arguments, "--json", **options).stdout)


def summary(made):
    stream = io.StringIO()
    print_summary(made.build(), stream)
    return stream.getvalue()


def test_the_json_has_states_stalls_and_findings(path):
    found = document("report", path)
    assert found["main_thread"] == {
        "running_ms": 360,
        "idle_ms": 1290,
        "blocked_ms": 330,
        "queued_ms": 20,
    }
    keys = ("pid", "tid", "start_ms", "duration_ms", "function", "cause")
    assert [[stall[key] for key in keys] for stall in found["stalls"]] == [
        [100, 100, 0, 100, "setUp", "start-up"],
        [100, 100, 900, 310, "callGit", "request"],
        [100, 100, 1300, 200, "spin", "timer"],
    ]
    assert {(each["code"], each["function"], each["line"]) for each in found["findings"]} >= {
        ("serial-awaits", "listOrders", 22),
        ("sync-call", "callGit", 41),
        ("stall", "spin", 61),
    }
    assert (found["samples"], [each["tid"] for each in found["threads"]]) == (360, [100])
    assert [each["tid"] for each in found["thread_states"]] == [100, 101]


def test_a_stalls_filter_shows_just_that_stall(path):
    filters = re.findall(r"--thread .*", truestack("report", path, "--stalls").stdout)
    expected = [{"epoll_pwait": 300}, {"spin": 150, "rebuildCache": 30}, {"setUp": 100}]
    for options, times in zip(filters, expected, strict=True):
        found = document("report", path, *shlex.split(options))
        assert {row["name"]: row["self_ms"] for row in found["functions"] if row["self"]} == times
        assert len(found["stalls"]) == 1


def test_routes_lead_to_a_request_and_its_async_frames(path):
    text = truestack("report", path, "--by", "route", "--limit", "2").stdout
    assert re.search(rf"\n +2 +210 ms +210 ms +20 ms +400 ms +5% +{ORDERS} +query\n", text)
    _, second = re.findall(r"(--request.*?) +GET", text)
    tree = truestack("report", path, *second.split(), "--top-down").stdout
    assert "of the 10 waits (200 ms)" in tree
    assert re.search(r"200 ms +100% +↳ listOrders .* async\n", tree)
    found = document("report", path, "--request", "11", "--top-down")
    assert {row["name"] for row in found["tree"] if row["async"]} == {"listOrders"}


def test_lines_of_awaits(path):
    found = document("report", path, "--metric", "awaited", "--lines", "listOrders")
    assert [(row["line"], row["total_ms"]) for row in found["lines"] if row["total"]] == [(22, 400)]


def test_a_route_stays_text(tmp_path):
    made = Timeline()
    with made.request("GET /\x1b[2J{0}"), made.turn():
        made.compute(60, *TIMER, "work")
    file = made.save(tmp_path / "p")
    for view in ([], ["--stalls"], ["--by", "route"]):
        assert "GET /\\x1b[2J{0}" in truestack("report", file, *view).stdout


def test_the_summary_tells_idle_from_blocked_and_starved():
    idle = summary(Timeline().compute(10, "main").spend(idle=990))
    assert "mostly idle" in idle
    assert "record --async" in idle
    blocked = summary(Timeline().compute(50, *TIMER, "cheap").block(950, *TIMER, "git", *EXEC_SYNC))
    assert "mostly blocked" in blocked
    assert re.findall(r"ms .* (\w+) +/app/app.js", blocked) == ["git", "cheap"]
    starved = summary(Timeline().compute(400, "spin").spend(queued=600))
    assert "starved of CPU" in starved
    assert "mostly" not in starved
    assert "mostly" not in summary(Timeline().compute(400, "spin"))


def test_the_summary_of_a_route_leads_with_its_largest_time(path):
    text = truestack("report", path, "--label", f"route={ORDERS}").stdout
    assert re.findall(r"ms .* (\w+) +/app/app.js", text)[:2] == ["query", "render"]


def test_a_time_without_samples_still_has_a_summary(path):
    text = truestack("report", path, "--time", "1.6-1.9").stdout
    assert "running 0% · idle 100%" in text
    assert "No CPU time passes the filters" in text
    assert "no sample passes" in truestack("report", path, "--time", "5-6", status=1).stderr


def test_waits_are_not_called_few_samples(path):
    assert "few samples" not in truestack("report", path, "--metric", "awaited").stdout


def test_a_profile_without_states_claims_nothing(tmp_path):
    file = Sketch().run_for(5, "main").save(tmp_path / "p")
    assert "not known" in truestack("report", file, "--stalls").stdout
    found = document("report", file)
    assert (found["main_thread"], found["stalls"], found["loops_watched"]) == (None, [], False)


def test_the_api_and_a_saved_part(path, tmp_path):
    api.load(path).filter(start_ms=200).save(tmp_path / "part")
    profile = api.load(tmp_path / "part")
    assert list(profile.stalls()["function"]) == ["callGit", "spin"]
    assert list(profile.thread_states()["blocked_ms"]) == [330, 1800]
    assert list(profile.costs()["value"]) == [ORDERS, REPORT, USERS, None]
    slowest = profile.requests()["id"][0]
    waits = profile.filter(request=slowest, metric="blocked").samples()
    assert (list(waits["weight_ms"]), list(waits["request"])) == ([300], [13])
    assert profile.filter(metric="awaited").samples()["async"].all()


def test_top_switches_its_metric():
    board = Board(History(1).adding(slow_service().build()))

    def seen():
        return "\n".join("".join(s.text for s in line) for line in draw(board, 110, 30).lines)

    assert "idle 64% · blocked 16% · queued 1% · 3 stalls, up to 310 ms" in seen()
    board.press("m")
    assert re.search(r"16.5% blocked · 61 waits(?s:.*)15.0% +90.9% +90.9% +callGit", seen())
    board.press("m")
    assert re.search(r"27.5% +100% +100% +query", seen())


def handler(awaits=(), blocks=()):
    made = Timeline(hooked_metrics=["awaited"]).compute(100, "render")
    for ms in awaits:
        made.wait_for(ms, awaiting("handler", 2))
    for ms in blocks:
        made.block(ms, "handler", *EXEC_SYNC)
    return made


@pytest.mark.parametrize("metric", [Metric.AWAITED, Metric.BLOCKED])
@pytest.mark.parametrize(
    ("before", "after", "fails"),
    [
        ([10] * 20, [10] * 400, True),
        ([10] * 20, [12] * 20, False),
        ([10] * 20, [10] * 19 + [150], False),
        ([300], [600], True),
        ([1], [30], False),
        ([], [300], True),
        ([], [3], False),
        ([300], [], False),
    ],
)
def test_the_gate_on_waits(metric, before, after, fails):
    old, new = (handler(each, each).build().showing(metric) for each in (before, after))
    assert apply_gate(compare(old, new), 10).failed is fails


@pytest.mark.parametrize("metric", ["blocked", "awaited"])
def test_diff_takes_a_side_without_waits(tmp_path, metric):
    none, some = handler().save(tmp_path / "a"), handler([300], [300]).save(tmp_path / "b")
    gate = ("--metric", metric, "--fail-above", "10", "-o", tmp_path / "d.html")
    result = truestack("diff", none, some, *gate, status=1)
    assert "100 ms before, 700 ms after (+600%)" in result.stdout
    assert "grew from 0 ms to 300 ms" in result.stderr
    found = document("diff", some, none, *gate)
    assert (found["before"]["wall_ms"], found["after"]["wall_ms"]) == (700, 100)
    assert found["warning_codes"] == []
    truestack("diff", none, none, *gate)


def test_diff_refuses_a_side_whose_awaits_were_not_measured(tmp_path):
    measured = handler([300]).save(tmp_path / "a")
    plain = Timeline().compute(100, "render").save(tmp_path / "b")
    merged = tmp_path / "merged"
    truestack("merge", handler().save(tmp_path / "c"), plain, "-o", merged)
    for sides in (measured, plain), (plain, measured), (measured, merged):
        result = truestack("diff", *sides, "--metric", "awaited", "--fail-above", "10", status=1)
        assert "record --async measures it" in result.stderr


def test_a_diff_of_blocked_time_names_who_waits():
    old, new = (handler(blocks=[ms]).build().showing(Metric.BLOCKED) for ms in (100, 400))
    assert compare(old, new).functions[0].function.name == "handler"
    assert compare(old, new, internals=True).functions[0].function.name == "epoll_pwait"


def test_waits_may_differ_more_on_a_crowded_machine():
    old = handler([10] * 100).build().showing(Metric.AWAITED)
    for queued, fails in ((0, True), (2000, False)):
        new = handler([14] * 100).spend(queued=queued).build().showing(Metric.AWAITED)
        assert apply_gate(compare(old, new), 10).failed is fails


def test_a_diff_of_cpu_time_points_to_the_waits(tmp_path):
    none, some = handler().save(tmp_path / "a"), handler(blocks=[300]).save(tmp_path / "b")
    assert "see --metric blocked" in truestack("diff", none, some).stdout
