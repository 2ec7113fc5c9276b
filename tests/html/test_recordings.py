"""Real recordings: every view works, and every figure is the terminal's."""

import json
from collections import Counter
from importlib.resources import files
from itertools import takewhile

import pytest

from tests.support import machine
from tests.support.capturing import require_sampler
from tests.support.command import truestack
from tests.support.pages import WAIT_FINDINGS
from tests.support.recording import record, run_plainly
from truestack.views.terminal.wording import duration, percent


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    require_sampler("perf")
    program = files("truestack.demo") / "app" / "main.js"
    # Samples of a whole millisecond, so that the JSON's rounding changes no figure.
    return record(tmp_path_factory.mktemp("demo"), machine.node(), program, options=["-F", "1000"])


@pytest.fixture(scope="module")
def page(demo):
    return demo.output("export", "-f", "html")


def terminal(recording, *arguments):
    return json.loads(recording.output(*arguments, "--json"))


def time(milliseconds):
    return duration(milliseconds * 1e6) if milliseconds else ""


def label(row, key="name"):
    return row["title"] or row[key]


def assert_same_functions(report, document):
    def figure(milliseconds):
        share = percent(milliseconds / document["sampled_ms"])
        return f"{time(milliseconds)} {share}" if milliseconds else ""

    expected = Counter(
        (figure(row["self_ms"]), figure(row["total_ms"]), label(row))
        for row in document["functions"]
    )
    assert report.text(".toolbar > .muted") == f"{expected.total():,} functions"
    names = report.page.locator("tbody .name").all_text_contents()
    shown = Counter((*row[:2], name) for row, name in zip(report.rows(), names, strict=True))
    assert shown.total() >= min(expected.total(), 100)
    assert shown - expected == Counter()


@pytest.mark.parametrize("internals", [False, True])
def test_functions_equal_the_terminals(show, demo, page, internals):
    report = show(page, f"view=functions&internals={internals:d}")
    document = terminal(demo, "report", *["--internals"][:internals])
    assert_same_functions(report, document)
    report.click("button", "Total")
    assert_same_functions(report, document)


def test_a_dragged_range_equals_the_terminals_filter(show, demo, page):
    report = show(page, "view=functions")
    report.drag_timeline(0.1, 0.7)
    start, end = report.state["range"].split("_")
    document = terminal(demo, "report", "--time", f"{start}ms-{end}ms")
    assert 0 < document["samples"] < demo.report["samples"]
    assert report.texts(".finding", report.region("Findings")) == [
        each["message"] for each in document["findings"] if each["code"] not in WAIT_FINDINGS
    ]
    assert report.text(".facts").startswith(f"{document['samples']:,} samples")
    assert_same_functions(report, document)


def test_the_sidebar_equals_the_summary(show, demo, page):
    report, document = show(page), demo.report
    assert report.texts(".shares b") == [percent(document[key]) for key in ("complete", "sure")]
    for title, key in (("Whose code ran", "owners"), ("In which tier", "tiers")):
        shown = report.texts(".share .muted", report.region(title))
        assert sorted(shown) == sorted(
            filter(None, (time(x["ms"]) for x in document[key].values()))
        )
    assert report.texts(".finding") == [each["message"] for each in document["findings"]]


def heaviest(rows, depth):
    """Of the rows that follow a caller: its heaviest callees, each with the rows after it."""
    below = list(takewhile(lambda row: row["depth"] >= depth, rows))
    callees = [(row, below[at + 1 :]) for at, row in enumerate(below) if row["depth"] == depth]
    return [each for each in callees if each[0]["total"] == callees[0][0]["total"]]


@pytest.mark.parametrize(
    ("view", "fragment"), [("--top-down", "spread=1"), ("--bottom-up", "invert=1")]
)
def test_the_heaviest_path_equals_the_terminals_tree(show, demo, page, view, fragment):
    report = show(page, fragment)
    rows = terminal(demo, "report", view)["tree"]
    # A box below 1% is too narrow to point at.
    least, depth = 0.01 * demo.report["samples"], 0
    while depth < 8 and (tied := heaviest(rows, depth)) and tied[0][0]["total"] >= least:
        tooltip = report.hover_box(depth + 1, 0.004)
        # Of rows that weigh the same, either may come first.
        shown = [each for each in tied if tooltip.startswith(label(each[0]))]
        assert shown, (tooltip, [row for row, _ in tied])
        (row, rows), depth = shown[0], depth + 1
        assert f"{time(row['total_ms'])} · {row['total']:,} sample" in tooltip
        if len(shown) > 1:
            break
    assert depth > 1


def test_lines_equal_the_terminals(show, demo, page):
    report = show(page, "view=functions&search=/^parseTable$/")
    report.press("ArrowDown", "s")
    shown = {row[3]: row for row in report.rows(".listing tbody tr:not(.note)")}
    lines = [
        row for row in terminal(demo, "report", "--lines", "parseTable")["lines"] if row["line"]
    ]
    assert lines
    for row in lines:
        figures = [time(row["total_ms"]), time(row["self_ms"])]
        assert shown[str(row["line"])] == [*figures, "", str(row["line"]), row["text"].strip()]


def test_deopts_equal_the_terminals(show, demo, page):
    report = show(page, "view=deopts")
    sites = demo.deopts["deopts"]
    assert len(report.texts(".deopts > nav a")) == len(sites) > 0
    for site in sites:
        text = report.text("article")
        assert label(site, "function") in text
        assert f": {site['reason']} {site['count']:,} {site['kind']} deopt" in text
        assert not site["cost_ms"] or f"About {time(site['cost_ms'])}" in text
        report.press("ArrowDown")


def test_a_recording_compared_with_itself_shows_no_change(show, demo, tmp_path):
    truestack("diff", demo.path, demo.path, "-o", tmp_path / "diff.html")
    report = show((tmp_path / "diff.html").read_text(), "spread=1")
    assert "No clear change" in report.text("aside")
    assert report.box_colours(1, 0.01, 1) <= {report.colour_named("unclear")}


def test_original_sources_of_compiled_typescript(show, tmp_path):
    require_sampler("perf")
    line = "  for (let i: number = 0; i < 1e6; i++) total += Math.sqrt(i);"
    (tmp_path / "spin.ts").write_text(
        f"type Unused = string;\nlet total = 0;\nfunction spin(): void {{\n{line}\n}}\n"
        "while (process.cpuUsage().user < 600_000) spin();\n"
    )
    tsc = machine.npm_package("typescript") / "lib" / "tsc.js"
    run_plainly(machine.node(), tsc, "--sourceMap", "--noCheck", "spin.ts", cwd=tmp_path)
    recording = record(tmp_path, machine.node(), "spin.js")
    report = show(recording.output("export", "-f", "html"))
    report.click("link", "spin is the hottest code")
    assert report.text(".path").endswith("spin.ts")
    assert report.rows(".listing .selected")[0][3:] == ["4", line.strip()]
