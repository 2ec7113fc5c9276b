"""The page shows memory as the terminal does, under any range of time."""

import json

import pytest

from tests.support.command import truestack
from tests.support.memory import leaking_service
from tests.support.waiting import ORDERS
from truestack.views.units import byte_size

pytestmark = pytest.mark.exhaustive


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return leaking_service().save(tmp_path_factory.mktemp("memory") / "saved")


@pytest.fixture(scope="module")
def page(saved):
    return truestack("export", saved, "-f", "html").stdout


@pytest.mark.parametrize("metric", ["allocated", "retained"])
@pytest.mark.parametrize(("start", "end"), [(0, 20_000), (1500, 6500), (0, 3000)])
def test_a_range_has_the_terminals_figures(show, saved, page, metric, start, end):
    options = ("--metric", metric, "--time", f"{start}ms-{end}ms", "--json")
    document = json.loads(truestack("report", saved, *options).stdout)
    report = show(page, f"metric={metric}&range={start}_{end}")
    report.press("2")
    assert {row[2].split()[0]: row[1].rpartition(" ")[0] for row in report.rows()} == {
        each["name"].split()[0]: byte_size(each["total_bytes"]) for each in document["functions"]
    }
    lines = " ".join(report.texts("p", report.region("Memory")))
    for level in document["memory"]:
        assert f"{byte_size(level['start_bytes'])} to {byte_size(level['end_bytes'])}" in lines
    for each in document["collections"]:
        assert f"{each['count']} {each['kind']}: {each['pause_ms']:.0f} ms" in lines


def test_a_leak_leads_to_its_line_and_its_trend(show, page):
    report = show(page)
    report.click("link", "remember seems to leak 2.00 MiB/s at app.js:11")
    assert (report.state["metric"], report.state["view"]) == ("retained", "source")
    assert report.texts("a", report.region("Trends")) == [
        "40.0 MiB attach grows 4.00 MiB/s",
        "20.0 MiB remember grows 2.00 MiB/s",
        "60.0 MiB cached levelled off",
    ]


def test_the_timeline_has_memory_and_collections(show, page):
    report = show(page)
    assert report.colour_named("resident") in report.colours(".memory canvas", 0.95, 6)
    assert report.colour_named("resident") not in report.colours(".memory canvas", 0.05, 6)
    assert report.colour_named("gc") in report.colours(".memory canvas", 0.61, 37)
    box = report.page.locator(".memory canvas").bounding_box()
    report.page.mouse.move(box["x"] + 0.61 * box["width"], box["y"] + 5)
    report.settle()
    text = report.text(".tooltip")
    assert "resident 167 MiB" in text
    assert "1 major: 80 ms" in text


def test_routes_have_bytes(show, page):
    rows = show(page, "view=routes").rows(".routes tbody tr")
    cells = next(row for row in rows if row[0] == ORDERS)
    assert "0.98 GiB 89.3%" in cells
    assert "1.00 MiB 0.8%" in cells
