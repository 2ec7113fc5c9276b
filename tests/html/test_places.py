"""The page of a place: its range, its gaps, and one window in full."""

import json
import shlex
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.support.command import truestack
from truestack.analysis.selection import Selection
from truestack.fleet.reading import for_page, profiles
from truestack.fleet.simulation import Simulation
from truestack.views.html.report import render_place

START = datetime(2025, 3, 1, 12, tzinfo=UTC)
# Two hosts for 20 minutes, none for 20, and one for 20.
EARLY = Simulation(
    hosts=2, windows=10, every_s=120, start=START, rate_hz=20, functions=8, stacks=16, depth=2
)
LATE = replace(EARLY, hosts=1, start=START + timedelta(minutes=40), stall_chance=0.3)


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a place")
    EARLY.write(folder)
    LATE.write(folder)
    return folder


@pytest.fixture(scope="module")
def pages(place):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(profiles, "MOST_WINDOWS_IN_FULL", 10)
        patch.setattr(for_page, "_OPENED", 1)
        summed = for_page.read_for_page(place, Selection())
    truestack("view", place, "--no-open", "-o", place / "page.html")
    return {"summed": render_place(summed), "full": (place / "page.html").read_text()}


def samples_shown(report):
    return int(report.text(".facts").split()[0].replace(",", ""))


def samples_of(window):
    return len(window.profile.samples)


def local(report, minutes):
    """The browser's own wording of a time, so that any zone will do."""
    script = "ms => new Date(ms).toTimeString().slice(0, 8)"
    return report.page.evaluate(script, (START + timedelta(minutes=minutes)).timestamp() * 1000)


def click_coverage(report, across):
    box = report.page.locator(".coverage canvas").bounding_box()
    report.page.mouse.click(box["x"] + across * box["width"], box["y"] + 6)
    report.settle()


@pytest.mark.parametrize("kind", ["summed", "full"])
def test_the_timeline_spans_the_range_and_a_gap_shows_as_one(show, pages, kind):
    report = show(pages[kind])
    assert samples_shown(report) == sum(
        map(samples_of, [*EARLY.each_window(), *LATE.each_window()])
    )
    area, gap = (report.page.locator(each).bounding_box() for each in (".area", ".gap"))
    assert (gap["x"] - area["x"]) / area["width"] == pytest.approx(1 / 3, abs=0.005)
    assert gap["width"] / area["width"] == pytest.approx(1 / 3, abs=0.005)
    label = report.page.locator(".gap").get_attribute("aria-label")
    assert local(report, 20) in label
    assert label.endswith(local(report, 40))
    assert local(report, 30)[:5] in report.texts(".axis span")
    # Rows of the strip: two hosts fill it, and one the lower half.
    filled = [
        [report.colours(".coverage canvas", across, y) != {"#000000"} for across in (0.2, 0.5, 0.8)]
        for y in (2, 10)
    ]
    assert filled == [[True, False, False], [True, False, True]]
    lane = ".lane > canvas"
    assert "#000000" not in report.colours(lane, 0.02, 16 if kind == "full" else 17, length=200)
    assert report.colours(lane, 0.4, 16, length=100) == {"#000000"}


def test_a_range_of_sums_is_of_whole_steps_and_agrees_with_the_terminal(show, pages, place):
    report = show(pages["summed"])
    assert "in steps of 2 minutes." in report.texts("p", report.region("Windows"))[0]
    report.drag_timeline(0.11, 0.29)
    assert report.state["range"] == "360000_1080000"
    times = [(START + timedelta(minutes=each)).isoformat() for each in (6, 18)]
    printed = truestack("report", place, "--since", times[0], "--until", times[1], "--json").stdout
    assert samples_shown(report) == json.loads(printed)["samples"]
    click_coverage(report, 0.01)
    report.press("]", "]", "[")
    assert report.state["range"] == "120000_240000"
    second = [each for each in EARLY.each_window() if each.number == 1]
    assert samples_shown(report) == sum(map(samples_of, second))
    assert len(report.texts(".window")) == 2


def test_the_window_with_the_longest_stall_opens_in_full(show, pages):
    worst = max(LATE.each_window(), key=lambda each: each.profile.stalls["span_ns"].max(initial=0))
    report = show(pages["summed"], "search=function_1")
    whole = samples_shown(report)
    report.page.locator("a.window").first.click()
    expect(report.page.get_by_role("link", name="All windows")).to_be_visible()
    report.settle()
    assert samples_shown(report) == samples_of(worst)
    assert local(report, 40 + 2 * worst.number) in report.texts("p", report.region("Windows"))[0]
    # Unlike a sum, each sample is at its own time.
    report.drag_timeline(0.25, 0.5)
    start, end = (float(each) * 1e6 for each in report.state["range"].split("_"))
    times = worst.profile.samples["time_ns"]
    assert samples_shown(report) == ((times >= start) & (times < end)).sum() > 0
    report.click("link", "All windows")
    assert samples_shown(report) == whole


def test_any_other_window_has_a_command_that_opens_it(show, pages, tmp_path):
    report = show(pages["summed"])
    click_coverage(report, 0.01)
    entry = report.page.locator("details.window").first
    entry.locator("summary").click()
    _, *arguments = shlex.split(entry.locator("code").inner_text())
    host = entry.inner_text().split()[0]
    truestack(*arguments, "--no-open", "-o", tmp_path / "one.html")
    window = next(each for each in EARLY.each_window() if each.origin.host == host)
    assert samples_shown(show((tmp_path / "one.html").read_text())) == samples_of(window)


def test_of_a_few_windows_each_opens(show, pages):
    report = show(pages["full"])
    click_coverage(report, 0.05)
    report.click("link", "host-1", report.region("Windows"))
    window = list(EARLY.each_window())[EARLY.windows + 1]
    assert samples_shown(report) == samples_of(window)
    assert report.state["window"] == "120000_240000"


def test_a_window_is_apart_from_those_of_other_services_on_its_host(show, tmp_path):
    shop = replace(EARLY, hosts=1, windows=2, service="shop")
    mail = replace(shop, service="mail", rate_hz=5)
    for each in (shop, mail):
        each.write(tmp_path)
    report = show(render_place(for_page.read_for_page(tmp_path, Selection())))
    assert sorted(name.split()[-1] for name in report.texts(".process bdi")) == ["mail", "shop"]
    click_coverage(report, 0.05)
    report.click("link", "mail", report.region("Windows"))
    assert samples_shown(report) == samples_of(next(mail.each_window()))
