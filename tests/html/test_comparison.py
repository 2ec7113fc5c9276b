"""The page that `diff -o` writes."""

import re

import pytest

from tests.support.command import truestack
from tests.support.pages import squeezed
from tests.support.profiles import NODE, Sketch, builtin, internal, js, native, profile_of
from tests.support.waiting import Timeline
from truestack import store
from truestack.analysis.diff import compare
from truestack.model.frames import Owner
from truestack.model.metrics import Metric
from truestack.views.html.report import render_diff


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """Every function has moved by a line."""
    folder = tmp_path_factory.mktemp("diff")
    runs = {
        "before": {"steady": 1000, "grows": 200, "shrinks": 600},
        "after": {"steady": 1020, "grows": 900, "shrinks": 100, "added": 180},
    }
    for start, (name, times) in enumerate(runs.items(), 1):
        made = Sketch()
        for function, samples in times.items():
            made.run_for(samples, js("main", start=start), js(function, start=start + 5))
        made.deopt(js(list(times)[-1], 9, start=start + 5)).save(folder / name)
    truestack("diff", "before", "after", "-o", "diff.html", cwd=folder)
    return (folder / "diff.html").read_text()


def test_only_changes_beyond_noise_are_coloured(show, page):
    report = show(page)
    boxes = [(0.3, "steady", "unclear"), (0.65, "grows", "slower-strong")]
    for across, name, colour in [*boxes, (0.86, "shrinks", "faster-strong")]:
        assert report.hover_box(2, across).startswith(name)
        assert report.box_colours(2, across) == {report.colour_named(colour)}
    assert "200 ms → 900 ms · +700 ms +350.0%" in report.hover_box(2, 0.65)
    assert report.hover_box(2, 0.98).endswith("+180 ms new")
    report.click("button", "Before")
    assert report.hover_box(2, 0.98).startswith("grows")
    report.press("i")
    assert report.box_colours(2, 0.95) == {report.colour_named("slower-strong")}


def test_the_table_and_the_verdict(show, page):
    report = show(page, "view=functions")
    assert report.text("h1") == "before → after"
    assert report.texts("p", report.region("Overall"))[0] == "Slower"
    assert report.texts(".finding")[0] == "grows takes 700 ms more in itself (+350.0%)."
    assert report.texts("p", report.region("New deopts")) == ["added: wrong map at app.js:9, once"]
    assert [row[1:4] for row in report.rows()[:3]] == [
        ["200 ms", "900 ms", "grows app.js:7"],
        ["600 ms", "100 ms", "shrinks app.js:7"],
        ["", "180 ms", "added app.js:7"],
    ]
    assert report.rows()[0][0].startswith("+700 ms ± ")
    assert report.search("shrinks") == "600 ms → 100 ms"
    report.click("link", "shrinks", report.page.locator("tbody"))
    assert report.hover_box(1, 0.1).startswith("shrinks")


def test_a_narrow_window_leaves_room_for_names(show, page):
    report = show(page, "view=functions")
    report.resize(1024, 640)
    assert report.page.get_by_role("cell", name="grows").bounding_box()["width"] > 250


def test_a_change_in_self_time_is_coloured_though_the_total_is_within_noise(show, tmp_path):
    for name, own in (("before", 100), ("after", 300)):
        made = Sketch().run_for(own, js("outer")).run_for(20_000, js("outer"), js("inner", start=5))
        made.save(tmp_path / name)
    truestack("diff", "before", "after", "-o", "diff.html", cwd=tmp_path)
    report = show((tmp_path / "diff.html").read_text())
    assert report.box_colours(1, 0.5) == {report.colour_named("slower")}
    assert report.box_colours(2, 0.5) == {report.colour_named("unclear")}


def test_the_page_tells_of_the_changes_that_the_terminal_does(show, tmp_path):
    """Work moves from one caller to another, beside deopts that may be chance."""
    for name, (first, second) in (("before", (200, 800)), ("after", (800, 200))):
        made = Sketch().run_for(first, "a", js("leaf", start=9))
        made.run_for(second, js("b", start=5), js("leaf", start=9))
        for number in range(8 * (name == "after")):
            made.deopt(f"cold{number}")
        made.save(tmp_path / name)
    text = truestack("diff", "before", "after", cwd=tmp_path).stdout
    truestack("diff", "before", "after", "-o", "diff.html", cwd=tmp_path)
    report = show((tmp_path / "diff.html").read_text())
    assert "Changed in total time" in text
    assert sorted(report.texts(".finding")) == [
        "a takes 600 ms more through what it calls (+300.0%).",
        "b takes 600 ms less through what it calls (\N{MINUS SIGN}75.0%).",
    ]
    for shown in (text, report.text("aside")):
        assert "8 new and 0 vanished deopt sites are rare and cheap" in shown
        assert "cold" not in shown


def _both_views(show, folder, before, after, *options):
    """The terminal's text and rows, and the page. A row is a function's name and its direction."""
    for name, profile in (("before", before), ("after", after)):
        store.save(profile, folder / name)
    text = truestack("diff", "before", "after", "-o", "diff.html", *options, cwd=folder).stdout
    report = show((folder / "diff.html").read_text())
    changed = text.partition("Within noise")[0]
    rows = re.findall(r"([-+])[\d.]+ m?s +± [\d.]+ m?s +\S+  (\S+)", changed)
    cards = [re.match(r"(\S+) takes .* (more|less) ", each) for each in report.texts(".finding")]
    assert [("+" if each[2] == "more" else "-", each[1]) for each in cards] == rows
    return squeezed(text), ["".join(row) for row in rows], report


def _served(*stacks):
    """Stacks of the main thread, beneath the way by which Node reaches them."""
    entry = (
        native("__libc_start_main"),
        native("uv_run", NODE),
        internal("Invoke"),
        js("emit", file="node:events", owner=Owner.RUNTIME),
    )
    return {(*entry, *frames): samples for *frames, samples in stacks}


def test_a_gain_in_many_callees_is_the_callers_and_not_the_machines(show, tmp_path):
    def run(each):
        helpers = [("handle", "batch", f"helper{number}", each) for number in range(12)]
        return profile_of(_served(*helpers, ("handle", "parse", 400), ("tick", 300)))

    text, rows, report = _both_views(show, tmp_path, run(200), run(135))
    assert rows == ["-batch"]
    for shown in (text, report.text("aside")):
        assert "machine" not in shown


def test_a_slower_machine_is_named_in_both_views(show, tmp_path):
    before, after = (
        profile_of(_served(*((f"route{n % 2}", f"f{n}", each) for n in range(12))))
        for each in (200, 260)
    )
    text, rows, report = _both_views(show, tmp_path, before, after)
    assert rows == []
    for shown in (text, report.text("aside")):
        assert "changed by +30%, as another input or load on the machine would cause" in shown


def test_a_gain_in_native_code_leads_to_the_users_function_and_to_no_entry(show, tmp_path):
    def run(sorting, compiling):
        worker = native("start_thread"), native("WorkerThread", NODE)
        background = {(*worker, internal("Optimize", Owner.COMPILER)): compiling}
        stacks = [("rank", builtin("sort"), sorting), ("page", builtin("sort"), 50), ("page", 500)]
        return profile_of(_served(*stacks) | background)

    text, rows, report = _both_views(show, tmp_path, run(900, 600), run(100, 50))
    assert rows == ["-sort", "-(compiler)", "-rank"]
    assert "sort under rank" in text
    assert report.texts(".finding")[0].endswith(", under rank.")
    assert "uv_run" in truestack("diff", "before", "after", "--all", cwd=tmp_path).stdout


def test_only_a_function_that_clearly_came_or_went_is_called_so(show, tmp_path):
    before = profile_of({"a;moves": 500, "b": 500, "rare": 1})
    after = profile_of({"a": 10, "b": 500, "b;moves": 500, "added": 300})
    _, _, report = _both_views(show, tmp_path, before, after)
    tips = {report.hover_box(depth, across / 20) for depth in (1, 2) for across in range(20)}
    assert {tip.split()[0] for tip in tips if tip} >= {"moves", "added"}
    assert {tip.split()[0] for tip in tips if tip.endswith(("new", "gone"))} == {"added"}
    report.press("2")
    everything = truestack("diff", "before", "after", "--all", cwd=tmp_path).stdout
    for shown in (everything, report.text("tbody")):
        assert re.findall(r"\b(?:new|gone)\b", shown) in (["new"], ["new", "new"])


@pytest.mark.parametrize("later", [{"a": 3000, "b": 1000}, {"a": 1500, "b": 500}])
def test_shares_give_no_verdict_on_the_whole(show, tmp_path, later):
    runs = profile_of({"a": 1000, "b": 1000}), profile_of(later)
    text, rows, report = _both_views(show, tmp_path, *runs, "--shares")
    assert sorted(rows) == ["+a", "-b"]
    overall = " ".join(report.texts("p", report.region("Overall")))
    assert "in shares" in text
    assert "in shares" in overall
    assert not re.search("[±%]", overall)


def test_internal_frames_are_in_the_graph_when_they_are_compared(show, tmp_path):
    runs = (profile_of({"f": 500, ("f", internal("LoadIC")): each}) for each in (100, 900))
    _, rows, report = _both_views(show, tmp_path, *runs, "--internals")
    assert rows[0] == "+LoadIC"
    assert "LoadIC" in {report.hover_box(2, across).partition(" ")[0] for across in (0.1, 0.9)}


def test_memory_is_compared_in_bytes(show):
    before, after = (
        Sketch().run_for(count, "f", weight_ns=1024, metric=Metric.ALLOCATED).build()
        for count in (512, 2048)
    )
    report = show(render_diff(before, after, compare(before, after)))
    assert report.texts("p", report.region("Overall"))[0] == "Larger"
    assert report.texts(".finding") == ["f takes 1.50 MiB more in itself (+300.0%)."]


def test_both_wall_times_show_what_cpu_time_cannot(show):
    before = Timeline().compute(200, "work").spend(idle=300).build()
    after = Timeline().compute(200, "work").block(500, "callGit").spend(idle=300).build()
    report = show(render_diff(before, after, compare(before, after)))
    assert report.texts("p", report.region("Overall"))[0] == "No clear change"
    assert report.texts("p", report.region("Wall time")) == [
        "500 ms → 1.00 s (+100%)",
        "running 200 ms → 200 ms",
        "idle 300 ms → 300 ms",
        "blocked 0 ms → 500 ms",
        "The main thread was blocked for longer, which takes no CPU time: see --metric blocked.",
    ]


@pytest.mark.parametrize(("waits", "facts"), [(1, "0 → 1 waits"), (0, "0 → 0 waits")])
def test_a_run_that_never_waited_can_be_compared(show, waits, facts):
    made = Timeline().compute(20, "work")
    for _ in range(waits):
        made.block(500, "callGit")
    runs = [Timeline().compute(20, "work").build(), made.build()]
    before, after = (each.showing(Metric.BLOCKED) for each in runs)
    report = show(render_diff(before, after, compare(before, after)))
    assert report.text(".facts") == facts
    assert ("callGit" in report.visit_every_view()[1]) == bool(waits)
    assert "NaN" not in report.text("body")


def test_a_servers_handlers_and_changes_are_on_the_first_screen(show):
    way = [js(f"in{depth}", file="/lib/http.js", owner=Owner.RUNTIME) for depth in range(30)]
    runs = [profile_of({(*way, "handle"): 5000, (*way[:10],): own}) for own in (20, 300)]
    report = show(render_diff(*runs, compare(*runs)))
    assert report.hover_box(1, 0.5).startswith("9 rows of frames")
    assert report.hover_box(2, 0.5).startswith("in9")
    assert report.box_colours(2, 0.5) == {report.colour_named("slower")}
    assert report.hover_box(4, 0.5).startswith("handle")
    report.click("checkbox", "Compact")
    assert report.hover_box(2, 0.5).startswith("in1")
