"""Packages, and what loaded what, are the terminal's under any filter."""

import json

import pytest

from tests.support.command import truestack
from tests.support.modules import COMPILE, ENTRY, REQUIRE, dependency, top_level
from tests.support.profiles import MS, Sketch
from truestack.model.metrics import Metric
from truestack.views.units import duration

MAIN = (*ENTRY, top_level("/app/app.js"))
PAD, ZIP = top_level("/app/node_modules/pad/a.js"), top_level("/app/node_modules/@a/zip/a.js")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """app.js loads pad, which loads @a/zip. Each is compiled before it is on any stack."""
    made = Sketch().run_for(10, *MAIN, *REQUIRE, COMPILE).compiled(PAD, "interpreter")
    made.run_for(3, *MAIN, *REQUIRE, PAD, dependency("setUp", "pad"))
    made.run_for(20, *MAIN, *REQUIRE, PAD, *REQUIRE, COMPILE).compiled(ZIP, "interpreter")
    made.run_for(2, *MAIN, *REQUIRE, PAD, *REQUIRE, ZIP)
    made.run_for(7, *MAIN, dependency("pad", "pad"))
    made.run_for(8, *MAIN, dependency("each", "lists"), "callback")
    made.run_for(50, "work", dependency("each", "lists"), thread=made.thread(200, 200, "node"))
    made.run_for(4, *MAIN, dependency("query", "db"), metric=Metric.BLOCKED)
    return made.save(tmp_path_factory.mktemp("packages") / "saved")


@pytest.fixture(scope="module")
def page(saved):
    return truestack("export", saved, "-f", "html").stdout


def time(milliseconds):
    return duration(milliseconds * MS) if milliseconds else ""


@pytest.mark.parametrize(
    ("fragment", "filters"),
    [
        ("", []),
        ("range=5_45", ["--time", "5ms-45ms"]),
        ("threads=1", ["--process", "200"]),
        ("metric=blocked", ["--metric", "blocked"]),
    ],
)
def test_the_table_and_the_tree_equal_the_terminals(show, saved, page, fragment, filters):
    report = show(page, f"view=packages&{fragment}")
    document = json.loads(truestack("report", saved, "--by", "package", "--json", *filters).stdout)
    assert document["packages"]
    assert [[cell.rpartition(" ")[0] or cell for cell in row] for row in report.rows()] == [
        [*(time(row[f"{part}_ms"]) for part in ("self", "total", "load")), row["name"]]
        for row in document["packages"]
    ]
    assert report.texts(".loads :is(.meter, bdi)") == [
        text
        for row in document["loads"]
        for text in (time(row["total_ms"]), row["package"] or row["file"].rpartition("/")[2])
    ]


def test_each_figure_leads_to_its_samples(show, page):
    report = show(page)
    assert report.texts("a", report.region("Packages")) == [
        "50 ms lists",
        "22 ms @a/zip 22 ms loading",
        "20 ms pad 13 ms loading",
    ]
    report.press("5")
    report.click("button", "What pad loaded")
    assert report.texts(".loads bdi") == ["app.js", "pad"]
    for name, figures in [
        ("20 ms 20.0%", "20.0% · 20 ms"),
        ("42 ms 42.0%", "42.0% · 42 ms"),
        ("13 ms 13.0%", "13.0% · 13 ms"),
        ("35 ms pad", "35.0% · 35 ms"),
    ]:
        report.click("link", name, report.page.locator("main"))
        assert figures in report.hover_box(0, 0.5)
        assert "pad" in report.text(".tabs .chip")
        report.press("5")


def test_the_graph_of_a_package_starts_at_that_package(show):
    way = ("main", *(dependency(f"step{depth}", "tool") for depth in range(30)))
    report = show(Sketch().run_for(9, *way, dependency("parse", "acorn")).build())
    report.click("link", "acorn", report.region("Packages"))
    assert report.hover_box(1, 0.5).startswith("31 rows of frames that lead to acorn")
    assert report.hover_box(2, 0.5).startswith("parse")
