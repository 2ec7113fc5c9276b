"""Under any metric, time, thread, route and request, the page adds up what the terminal does."""

import json
import random
import shlex

import pytest

from tests.support.command import truestack
from tests.support.pages import WAIT_FINDINGS
from tests.support.profiles import MS, js
from tests.support.waiting import (
    CHAIN_END,
    EXEC_SYNC,
    ORDERS,
    REPORT,
    REQUEST,
    USERS,
    Timeline,
    awaiting,
)
from truestack.model.frames import SHORT_WAITS
from truestack.model.metrics import Metric
from truestack.model.wall_time import STATES
from truestack.views.units import duration


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Two threads serve random requests, some of which await several things at once."""
    made, chance = Timeline(), random.Random(5)
    for thread in (0, made.thread(100, 102, "worker")):
        made.now = 0
        for turn in range(30):
            route, name = [USERS, ORDERS, REPORT][turn % 3], chance.choice("abc")
            with made.request(route, thread):
                with made.turn(thread):
                    made.compute(chance.randint(1, 40), *REQUEST, js(name, 3), thread=thread)
                    made.block(chance.randint(1, 50), js(name, 4), *EXEC_SYNC, thread=thread)
                start = made.now
                made.wait_for(chance.randint(40, 90), awaiting(name, 5), thread=thread)
                if chance.random() < 0.5:
                    labels = made.builder.labels({"route": route, "unsure": "a shared queue"})
                    stack = made.builder.stack([CHAIN_END, awaiting("beside", 9)])
                    columns = {"metric": Metric.AWAITED, "labels": labels}
                    made.builder.add_sample(start, 300 * MS, thread, stack, **columns)
            made.block(7, SHORT_WAITS, count=20, thread=thread)
            made.spend(thread, idle=chance.randint(1, 20), queued=3)
        labels = made.builder.labels({"route": USERS})
        made.row("requests", time_ns=800 * MS, span_ns=900 * MS, labels=labels, count=45)
    return made.save(tmp_path_factory.mktemp("waits") / "saved")


@pytest.fixture(scope="module")
def page(saved):
    return truestack("export", saved, "-f", "html").stdout


def terminal(path, *options):
    return json.loads(truestack("report", path, *options, "--json").stdout)


def time_text(ms):
    return duration(round(ms * MS)) if ms else ""


def without_share(cell):
    return cell.rpartition(" ")[0]


def assert_same_functions(report, document):
    report.press("2")
    assert {row[2].split()[0]: list(map(without_share, row[:2])) for row in report.rows()} == {
        each["name"].split()[0]: [time_text(each["self_ms"]), time_text(each["total_ms"])]
        for each in document["functions"]
    }


FILTERS = {
    "": [],
    "range=777_1803": ["--time", "777ms-1803ms"],
    "range=1000_1010&threads=1": ["--time", "1000ms-1010ms", "--thread", "102"],
    "endpoint=2": ["--label", f"route={ORDERS}"],
    "endpoint=1&range=500_2100": ["--label", f"route={USERS}", "--time", "500ms-2100ms"],
    "endpoint=0": ["--label", "route="],
    "request=8": ["--request", "8"],
}


@pytest.mark.parametrize("fragment", FILTERS)
def test_functions_findings_states_and_stalls(show, saved, page, fragment):
    report = show(page)
    for metric in ("cpu", "blocked", "awaited"):
        document = terminal(saved, *FILTERS[fragment], "--metric", metric)
        report.load(f"{fragment}&metric={metric}")
        assert_same_functions(report, document)
        assert report.texts(".finding", report.region("Findings")) == [
            each["message"]
            for each in document["findings"]
            if not (fragment and each["code"] in WAIT_FINDINGS)
        ]

    leading = sorted(document["thread_states"], key=lambda each: not each["main"])[:1]
    assert report.texts(".share .muted") == [
        time_text(each[f"{state}_ms"])
        for each in leading
        for state in STATES
        if each[f"{state}_ms"]
    ]
    while report.texts(".more", report.region("Stalls")):
        report.click("button", "more", report.region("Stalls"))
    assert report.texts(".entry .meter", report.region("Stalls")) == list(
        map(time_text, sorted((each["duration_ms"] for each in document["stalls"]), reverse=True))
    )


@pytest.mark.parametrize("fragment", [each for each in FILTERS if "request" not in each])
def test_routes_and_their_slowest_requests(show, saved, page, fragment):
    document = terminal(saved, *FILTERS[fragment], "--by", "route", "--limit", "10")
    report = show(page, f"{fragment}&view=routes")
    rows = report.rows(".routes > div tbody tr" + (".selected" if "endpoint" in fragment else ""))
    times = ("cpu_ms", "blocked_ms", "awaited_ms")
    assert [[*row[:2], row[3], *map(without_share, row[4:7]), row[7]] for row in rows] == [
        [
            each["value"] or "(no route)",
            str(each["requests"] or ""),
            time_text(each["slowest_ms"]),
            *(time_text(each[key]) for key in times),
            f"{each['unsure']:.1%}".replace("100.0", "100") if each["unsure"] else "",
        ]
        for each in document["costs"]
    ]
    assert [[*row[:2], *row[3:7]] for row in report.rows(".routes section tbody tr")] == [
        [each["route"], str(each["id"]), *(time_text(each[key]) for key in ("duration_ms", *times))]
        for each in document["requests"]
    ]


def test_a_stall_and_a_request_show_what_their_filters_do(show, saved, page):
    document = terminal(saved, "--by", "route")
    report = show(page)
    report.page.locator("[aria-label=Stalls] a").first.click()
    report.settle()
    longest = max(document["stalls"], key=lambda each: each["duration_ms"])
    assert_same_functions(report, terminal(saved, *shlex.split(longest["filter"])))
    report.load("view=routes").click("link", "Open")
    assert_same_functions(report, terminal(saved, *shlex.split(document["requests"][0]["filter"])))
