"""Metrics, threads' states, stalls, routes and async frames, as a reader meets them."""

import pytest

from tests.support.metrics import every_metric
from tests.support.profiles import APP, Sketch, js, profile_of
from tests.support.waiting import ORDERS, REPORT, TIMER, USERS, Timeline, awaiting, slow_service
from truestack.model.frames import SHORT_WAITS
from truestack.model.metrics import Metric
from truestack.model.profile import End

ACTIVITY, STATES = ".lane > canvas", ".states canvas"


@pytest.fixture(scope="module")
def service():
    return slow_service(sources={APP: "".join(f"line {n}\n" for n in range(1, 70))}).build()


def self_times(report):
    report.press("2")
    return {row[2].split()[0]: row[0].rpartition(" ")[0] for row in report.rows() if row[0]}


def point_at(report, selector, across):
    box = report.page.locator(selector).bounding_box()
    return box["x"] + across * box["width"], box["y"] + box["height"] / 2


def test_every_view_follows_the_metric_which_is_in_the_url(show, service):
    report = show(service)
    assert report.texts("header .choice button") == ["CPU", "Blocked", "Awaited"]
    report.click("button", "Awaited")
    assert report.state == {"metric": "awaited"}
    assert "30 waits · 550 ms of awaited time" in report.text(".facts")
    assert report.hover_box(2, 0.1).startswith("listOrders")
    assert self_times(report) == {"query": "550 ms"}
    report.press("3")
    assert report.texts(".source nav .entry") == ["550 ms app.js", "550 ms line 6 query"]

    # The pool's thread, which only waited for work, is left out.
    report.load("metric=blocked")
    assert self_times(report) == {"epoll_pwait": "300 ms", "(waits": "30 ms"}
    report.press("m", "m")
    assert "metric" not in report.state
    assert self_times(report)["spin"] == "150 ms"


def test_a_page_opens_on_the_metric_that_it_was_written_with(show):
    report = show(every_metric().build().showing(Metric.RETAINED))
    assert self_times(report) == {"cache": "300 KiB", "log": "10.0 KiB"}
    report.click("button", "CPU")
    assert self_times(report) == {"render": "30 ms", "zip": "10 ms", "main": "5 ms"}


def test_a_profile_of_cpu_time_alone_has_none_of_this(show):
    report = show(profile_of({"main;work": 30}), "metric=blocked")
    report.press("m")
    assert report.texts("nav[aria-label=Views] a") == [
        "Flame graph",
        "Functions",
        "Source",
        "Deopts",
    ]
    assert report.texts("aside h2") == ["FINDINGS", "STACKS", "WHOSE CODE RAN"]
    assert report.texts("header .choice, .states, .stalls, .sign.async") == []
    assert self_times(report) == {"work": "30 ms"}


def test_a_wait_is_drawn_over_its_length_and_cut_to_the_range(show, service):
    report = show(service, "metric=blocked")
    blocked = {report.colour_named("blocked")}
    # It lasts from 910 to 1,210 of 2,000 ms.
    drawn = [report.colours(ACTIVITY, at / 2000, 20) == blocked for at in (880, 930, 1190, 1240)]
    assert drawn == [False, True, True, False]
    report.load("metric=blocked&window=1000_1100&range=1020_1065")
    assert report.colours(ACTIVITY, 0.01, 20, 700) == blocked
    assert self_times(report) == {"epoll_pwait": "45 ms"}


def test_the_timeline_has_each_state_where_it_was(show, service):
    report = show(service)
    for at, state in {50: "running", 150: "idle", 1000: "blocked", 1460: "queued"}.items():
        assert report.colours(STATES, at / 2000, 5) == {report.colour_named(state)}
    assert report.texts(".process, .thread") == ["node 100 360 ms"]
    report.click("button", "All threads")
    assert report.texts(".thread") == ["main thread 360 ms", "libuv-worker 101 0 ms"]


def test_a_server_that_only_idled_shows_that(show):
    report = show(Timeline().spend(idle=900).spend(queued=100).build())
    assert report.texts(".share") == ["idle 900 ms 90.0%", "queued for a CPU 100 ms 10.0%"]
    assert report.colours(STATES, 0.5, 5) == {report.colour_named("idle")}
    report.visit_every_view()


def test_choosing_a_stall_shows_just_that_stall(show, service):
    report = show(service)
    report.page.mouse.move(*point_at(report, ".stalls canvas", 0.7))
    report.settle()
    assert report.text(".tooltip") == (
        "Stall of 200 ms at 1.300 s in spin app.js:61 · began with a timer · 180 ms running"
        " · 20 ms queued for a CPU"
    )
    report.page.mouse.click(*point_at(report, ".stalls canvas", 0.52))
    report.settle()
    assert report.state == {"metric": "blocked", "range": "900_1210", "threads": "0"}
    assert report.text(".chosen-stall") == (
        f"Stall of 310 ms at 0.900 s in callGit app.js:41 · began with a request · served {REPORT}"
        " · mostly in execSync · 10 ms running · 300 ms blocked"
    )
    assert self_times(report) == {"epoll_pwait": "300 ms"}
    report.press("Escape")
    assert report.texts(".chosen-stall") == []
    report.click("link", "spin", report.region("Stalls"))
    assert self_times(report) == {"spin": "150 ms", "rebuildCache": "30 ms"}


def test_a_stall_that_began_before_the_profile_can_be_chosen(show):
    made = Timeline().compute(40, *TIMER, js("spin", 2)).spend(idle=60)
    made.row("stalls", time_ns=-50_000_000, span_ns=90_000_000)
    report = show(made.build())
    report.click("link", "spin", report.region("Stalls"))
    assert report.text(".chosen-stall").startswith("Stall of 90 ms at -0.050 s, perhaps in spin")


def test_findings_about_waiting_lead_to_their_evidence(show, service):
    report = show(service)
    report.click("link", "listOrders awaits")
    assert {"view": "source", "metric": "awaited", "line": "22"}.items() <= report.state.items()
    report.click("link", "stalled for 200 ms")
    assert report.state["range"] == "1300_1500"
    report.click("link", "callGit blocks", report.region("Without filters"))
    assert {"view": "source", "metric": "blocked", "line": "41"}.items() <= report.state.items()
    assert "range" not in report.state


def test_a_route_and_then_one_of_its_requests_filter_every_view(show, service):
    report = show(service)
    report.press("5")
    assert report.rows(".routes > div tbody tr") == [
        [ORDERS, "2", "210 ms", "210 ms", "20 ms 5.6%", "", "400 ms 72.7%", "4.8%"],
        [REPORT, "1", "310 ms", "310 ms", "10 ms 2.8%", "300 ms 90.9%", "", ""],
        [USERS, "10", "20 ms", "20 ms", "50 ms 13.9%", "", "150 ms 27.3%", ""],
        ["(no route)", "", "", "", "280 ms 77.8%", "30 ms 9.1%", "", ""],
    ]
    report.click("cell", ORDERS)
    assert report.texts(".tabs .chip, .tabs .badge") == [ORDERS, "CPU: 100% unsure"]
    assert [row[1] for row in report.rows(".routes section tbody tr")] == ["11", "12"]
    assert report.texts(".process, .thread") == ["node 100 20 ms"]
    assert report.region("Stalls").count() == 0
    assert report.colours(".stalls canvas", 0.74, 11) == {report.colour_named("stall")}
    assert self_times(report) == {"render": "20 ms"}

    report.press("5")
    report.click("link", "Open")
    assert report.texts(".tabs .chip") == ["Request 11", "Magnified"]
    assert self_times(report) == {"query": "200 ms"}
    report.press("Escape", "5")
    report.click("link", "150 ms")
    assert (report.state["metric"], report.texts(".tabs .chip")) == ("awaited", [USERS])
    assert report.hover_box(2, 0.5).startswith("getUser")


def test_a_route_is_text_and_a_wrong_link_is_harmless(show):
    route = "GET /<img src=x onerror=alert(1)>"
    made = Timeline()
    with made.turn(), made.request(route):
        made.compute(60, *TIMER, "spin")
    report = show(made.build(), "view=routes&endpoint=1&range=0_60&threads=0")
    assert report.rows()[0][0] == route
    assert f"served {route}" in report.text(".chosen-stall")
    for fragment in ("endpoint=99", "request=99", "metric=constructor&event=7"):
        report.load(fragment).visit_every_view()
        report.press("5")


def test_async_frames_are_marked_by_their_share(show):
    made = Sketch().run_for(30, awaiting("handler", 3), "parse").run_for(10, js("handler", 2))
    report = show(made.build())
    stripe = {report.colour_named("async")}
    marked = [report.colours(".flame canvas", x, y) == stripe for x, y in ((0.7, 38), (0.8, 38))]
    assert marked == [True, False]
    assert "Async in 75.0%" in report.hover_box(1, 0.5)
    assert "Async" not in report.hover_box(2, 0.5)
    report.press("2")
    assert report.texts("th")[5] == "Async"
    assert [row[5] for row in report.rows()] == ["", "75.0%"]


def test_the_share_of_whole_stacks_of_waits_goes_by_their_time(show):
    made = Timeline().block(99, "sleep").block(1, SHORT_WAITS, count=500, end=End.NO_STACK)
    report = show(made.build(), "metric=blocked")
    assert report.texts("p", report.region("Stacks")) == [
        "99.0% whole",
        "99.0% sure",
        "1.0% truncated: no stack",
    ]
