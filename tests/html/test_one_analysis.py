"""Under any choice of time and threads, the page says what the terminal says."""

import json
import random
import re

import pytest

from tests.support.command import truestack
from tests.support.profiles import MS, Sketch, builtin, internal, js, kernel, native
from truestack.model.frames import GARBAGE_COLLECTOR, IDLE, Frame, Function, Kind, Owner
from truestack.model.metrics import Metric
from truestack.views.html.report import render
from truestack.views.units import byte_size, duration

OPTIMIZE = internal("Optimize", Owner.COMPILER)
LOG = internal("Log", Owner.PROFILER)
PAD = js("(anonymous)", 2, 900, file="/app/node_modules/@a/pad/lib/x.js", owner=Owner.DEPENDENCY)
CALLEES = [
    (),
    (),
    (builtin("sort"), native("memcpy")),
    (GARBAGE_COLLECTOR, internal("Scavenge", Owner.GC)),
    (OPTIMIZE, native("malloc"), kernel("fault")),
    (OPTIMIZE, LOG, native("write")),
    (PAD,),
]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Phases of random work in two processes, with a thread that only compiles."""
    made, chance = Sketch(), random.Random(3)
    helper, other = made.thread(100, 101, "helper"), made.thread(200, 200, "other")
    for phase in range(60):
        name = "abc"[phase // 20]
        if name != "c" and chance.random() < 0.4:
            made.compiled(name).deopt(js(name, 5), reason=chance.choice(["overflow", "hole"]))
        frame = js(name, chance.choice([None, 3, 4]), tier="interpreter")
        made.run_for(chance.randint(5, 25), js("main", 1), frame)
        made.run_for(chance.randint(1, 15), js("main", 1), frame, *chance.choice(CALLEES))
        made.run_for(chance.randint(1, 4), native("Work"), OPTIMIZE, thread=helper)
        made.run_for(2, native("main", "/bin/x"), native("read"), kernel("sys"), thread=other)
        made.run_for(1, IDLE)
    return made.save(tmp_path_factory.mktemp("phases") / "saved")


def assert_same_as_terminal(report, path, filters):
    def terminal(command):
        return json.loads(truestack(command, path, *filters, "--json").stdout)

    document = terminal("report")
    assert report.texts(".finding") == [each["message"] for each in document["findings"]]
    shares = report.texts(".share .muted", report.region("Whose code ran"))
    times = [duration(each["ms"] * MS) for each in document["owners"].values() if each["ms"]]
    assert sorted(shares) == sorted(times)
    sites = terminal("deopts")["deopts"]
    if any(site["cost_ms"] for site in sites):
        assert report.text(".toolbar > .muted") in truestack("deopts", path, *filters).stdout
    assert report.texts(".deopts > nav a > :is(:nth-child(1), :nth-child(3))") == [
        text
        for site in sites
        for text in (
            duration(site["cost_ms"] * MS) if site["cost_ms"] else "\N{EN DASH}",
            f"{site['count']}\N{MULTIPLICATION SIGN}" if site["count"] else "earlier",
        )
    ]


@pytest.mark.parametrize(
    ("fragment", "filters"),
    [
        ("", []),
        ("range=1050_1150", ["--time", "1050ms-1150ms"]),
        ("range=1200_1700&threads=0", ["--time", "1200ms-1700ms", "--thread", "100"]),
        ("threads=1", ["--thread", "101"]),
        ("threads=2", ["--process", "200"]),
    ],
)
def test_findings_owners_and_deopts(show, saved, fragment, filters):
    page = truestack("export", saved, "-f", "html").stdout
    assert_same_as_terminal(show(page, f"view=deopts&{fragment}"), saved, filters)


def test_a_page_that_was_written_with_a_filter(show, saved, tmp_path):
    filters = ["--time", "1050ms-1150ms"]
    truestack("view", saved, *filters, "--no-open", "-o", tmp_path / "page.html")
    report = show((tmp_path / "page.html").read_text(), "view=deopts")
    assert "earlier" in report.text(".deopts > nav")
    assert_same_as_terminal(report, saved, filters)


def test_a_thread_that_only_compiles_is_the_compilers(show, saved):
    report = show(truestack("export", saved, "-f", "html").stdout)
    report.click("button", "helper 101")
    assert report.texts(".finding")[0] == "(compiler) is the hottest code, with 100% of the time."


def test_the_compiler_has_one_share_also_as_the_hottest_code(show):
    made = Sketch().run_for(1500, OPTIMIZE).run_for(460, OPTIMIZE, kernel("fault"))
    report = show(made.run_for(40, "f", OPTIMIZE).build())
    assert [re.search(r"[\d.]+%", text)[0] for text in report.texts(".finding")] == ["77.0%"] * 2
    report.click("link", "(compiler) is the hottest code")
    assert " 77.0% · " in report.hover_box(1, 0.5)


@pytest.mark.parametrize("fragment", ["", "range=300_1200&threads=0", "threads=2"])
def test_each_finding_leads_to_its_own_share(show, saved, fragment):
    """Also where the profile has idle samples, which findings leave out."""
    report = show(truestack("export", saved, "-f", "html").stdout, fragment)
    found = [text for text in report.texts(".finding") if "lost its" not in text]
    assert found
    for text in found:
        share = re.search(r"[\d.]+%", text)[0]
        report.load(fragment).click("link", text)
        assert f" {share}" in report.text(".details .figures"), text
        if report.state.get("view") != "source":
            assert f" {share} · " in report.hover_box(1, 0.99), text


def test_faults_of_the_code_have_the_terminals_words_and_lead_to_their_line(show, tmp_path):
    pattern = Frame(Function("/^(a+)+$/", Kind.REGEXP, Owner.RUNTIME))
    lookup = builtin("KeyedLoadIC_Megamorphic", internal=True)
    made = Sketch()
    for _ in range(2):
        made.run_for(100, js("sum", 3, tier="turbofan"), lookup)
        made.run_for(150, js("sum", 3, tier="turbofan"))
        made.run_for(250, js("check", 9, start=8, tier="turbofan"), pattern)
    path = made.save(tmp_path / "saved")
    report = show(truestack("export", path, "-f", "html").stdout, "view=deopts&range=20_620")
    assert_same_as_terminal(report, path, ["--time", "20ms-620ms"])
    for words, total, line in [("megamorphic", "180 ms", "3"), ("backtrack", "250 ms", "9")]:
        report.click("link", words, report.region("Findings"))
        assert report.rows(".listing .selected")[0][::3] == [total, line]


def test_lines_are_not_charged_with_the_profilers_work(show):
    made = Sketch().run_for(3, js("f", 2), builtin("sort")).run_for(9, js("f", 4), OPTIMIZE, LOG)
    for switches in ("", "internals=1", "fold=runtime.native"):
        report = show(made.build(), f"view=source&{switches}")
        assert report.texts(".source nav .entry") == ["3 ms app.js", "3 ms line 2 f"]


def test_memory_is_shown_in_bytes(show):
    sizes = [999, 1000, 10_240, 102_350, 5 << 20, 3 << 40]
    made = Sketch().run_for(5, "spin")
    for size in sizes:
        made.run_for(1, f"f{size}", weight_ns=size, metric=Metric.ALLOCATED)
    report = show(render(made.build().showing(Metric.ALLOCATED)), "view=functions")
    assert [row[0].rpartition(" ")[0] for row in report.rows()] == list(map(byte_size, sizes[::-1]))
    assert "3.00 TiB of allocated memory" in report.text(".facts")
    assert "of the allocated memory." in report.texts(".finding")[0]
    report.visit_every_view()
