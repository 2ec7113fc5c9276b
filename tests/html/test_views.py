"""Each view, on a profile whose answers are known."""

import pytest

from tests.support.profiles import APP, Sketch, builtin, internal, js, kernel, native
from truestack.model.frames import GARBAGE_COLLECTOR, Owner
from truestack.model.profile import End

UTIL = "/app/util.js"
SOURCES = {
    APP: "function main() {\n  parse();\n  draw();\n}\nfunction parse() {\n\treturn lex(text);\n}",
    UTIL: "function lex(text) {\n  return text.length;\n}\n",
}


def parse(tier, **state):
    return js("parse", 6, 9, start=5, tier=tier, **state)


def lex(tier, **state):
    return js("lex", 2, 15, file=UTIL, tier=tier, **state)


@pytest.fixture(scope="module")
def profile():
    """1,000 ms: main 800 (parse 500, draw 300), a worker 100, and 100 cut short."""
    made = Sketch(SOURCES, warnings=["a flag was left out"])
    main = js("main", 2, 3, tier="interpreter")
    draw = js("main", 3, 3, tier="interpreter"), js("draw", start=9, tier="sparkplug")
    library = js("pad", file="/app/node_modules/pad/index.js", owner=Owner.DEPENDENCY)
    made.compiled(parse(None))
    made.run_for(300, main, parse("turbofan"), lex("turbofan", inlined=True))
    made.deopt(lex(None), parse(None))
    made.run_for(100, main, parse("interpreter"))
    made.run_for(60, main, parse("interpreter"), GARBAGE_COLLECTOR, internal("Scavenge", Owner.GC))
    made.run_for(40, main, parse("interpreter"), builtin("sort"), native("memcpy"))
    made.deopt(js("start", start=30), reason="prepare for OSR", routine=True)
    made.run_for(200, *draw)
    made.run_for(100, *draw, library._replace(unsure="inlining is not logged"))
    made.run_for(101, js("work", start=20), thread=made.thread(100, 101, "worker"))
    made.run_for(99, native("deflate"), end=End.NO_UNWIND_INFO)
    return made.build()


def test_the_first_view_has_findings_and_the_shares_of_whole_and_sure_stacks(show, profile):
    report = show(profile)
    assert report.texts(".finding") == [
        "lex is the hottest code, with 30.0% of the time. Look at util.js:2.",
        "draw takes 20.0% of the time and was never optimized: it ran mostly in sparkplug."
        " Split it if it is very long, and define it once if it is made anew for each use.",
        "parse lost its optimized code once (wrong map)."
        " That cost about 100 ms, 10.0% of the time. What wrong map means.",
    ]
    assert report.texts("p", report.region("Stacks")) == [
        "90.1% whole",
        "80.1% sure",
        "9.9% truncated: no unwind info",
        "10.0% unsure: inlining is not logged",
    ]
    assert report.texts("p", report.region("Warnings")) == ["a flag was left out"]


@pytest.mark.parametrize(
    ("owner", "words", "marker"),
    [
        (Owner.GC, "Garbage collection", "(garbage collector)"),
        (Owner.COMPILER, "Compiling", "(compiler)"),
    ],
)
def test_a_services_evidence_has_its_share_without_the_kernels(show, owner, words, marker):
    service = (parse("interpreter"), internal("Work", owner))
    made = Sketch().run_for(316, *service).run_for(44, *service, native("malloc"))
    report = show(made.run_for(72, *service, kernel("fault")).run_for(568, "other").build())
    report.click("link", f"{words} takes 36.0% of the time. parse sets off the most")
    for row, name in ((1, marker), (2, "parse")):
        tooltip = report.hover_box(row, 0.5)
        assert tooltip.startswith(name)
        assert " 36.0% · 360 ms" in tooltip
    assert "Total 360 ms 36.0%" in report.text(".details")


def test_findings_link_to_their_evidence(show, profile):
    report = show(profile)
    report.click("link", "lex is the hottest")
    assert report.rows(".listing .selected") == [
        ["300 ms", "300 ms", "", "2", "return text.length;"]
    ]
    report.click("link", "parse lost")
    assert report.text("article h2") == "parse: wrong map"


def test_flame_graph_zooms_and_back_undoes_it(show, profile):
    report = show(profile)
    assert "main /app/app.js:1 · own code 80.0% · 800 ms · 800 samples" in report.hover_box(1, 0.1)
    assert report.hover_box(2, 0.9) == ""
    report.click_box(2, 0.6)
    assert report.hover_box(2, 0.9).startswith("draw")
    assert report.hover_box(3, 0.3).startswith("pad")

    shared = report.page.url.partition("#")[2]
    report.page.go_back()
    report.settle()
    assert report.hover_box(2, 0.1).startswith("parse")
    assert report.load(shared).hover_box(2, 0.1).startswith("draw")


def test_flame_graph_inverts_and_focuses(show, profile):
    report = show(profile)
    report.click("button", "Inverted")
    assert [report.hover_box(row, 0.1).split()[0] for row in (1, 2, 3)] == ["lex", "parse", "main"]
    report.click_box(2, 0.1)
    report.click("link", "Focus")
    assert "parse /app/app.js:5 · own code 50.0%" in report.hover_box(1, 0.95)
    assert report.hover_box(2, 0.65).startswith("(garbage collector)")
    report.click("button", "Callers")
    assert "main /app/app.js:1 · own code 50.0%" in report.hover_box(2, 0.5)


def test_search_gives_the_matched_share_and_fades_the_rest(show, profile):
    report = show(profile)
    report.press("/")
    for query, share in [("PARSE", "50.0%"), ("/^(lex|parse|work)$/", "60.1%")]:
        assert report.search(query) == f"{share} matched"
    assert report.search("node_modules") == "10.0% matched"
    assert report.box_colours(1, 0.4) == {report.colour_named("faded")}
    assert report.colour_named("dependency") in report.box_colours(3, 0.55, 20)


def test_colours_and_signs_in_both_themes(show, profile):
    report = show(profile)
    pages = set()
    for _ in range(2):
        named = report.colour_named
        pages.add(named("page"))
        assert report.box_colours(2, 0.2, 20) == {named("own")}
        assert named("ink") in report.colours(".flame canvas", 0.15, 60, 20), "inlined is outlined"
        assert len(report.box_colours(3, 0.55, 20)) > 1, "unsure is hatched"
        assert named("truncated") in report.box_colours(1, 0.99, 5)
        report.press("c")
        assert report.box_colours(2, 0.1) == {named("tier0")}
        assert report.box_colours(2, 0.3) == {named("tier3")}
        assert report.text("main > .legend").startswith("interpreter sparkplug turbofan")
        report.press("c", "t")
    assert len(pages) == 2
    assert "Inlined into its caller in 100%" in report.hover_box(3, 0.1)
    assert "Unsure in 100%: inlining is not logged" in report.hover_box(3, 0.55)


def test_switches_give_folded_time_to_callers(show, profile):
    report = show(profile, "view=functions")

    def self_times():
        return {row[2].split()[0]: row[0].partition(" ms")[0] for row in report.rows()}

    assert "Scavenge" not in self_times()
    report.click("checkbox", "Internals")
    assert self_times()["Scavenge"] == "60"
    report.press("v", "n")
    assert self_times()["sort"] == "40"
    assert self_times()["(truncated)"] == "99"
    report.press("r", "d")
    assert (self_times()["parse"], self_times()["draw"]) == ("140", "300")


def test_the_timeline_filters_every_view(show, profile):
    report = show(profile, "view=functions")
    assert report.colours(".lane canvas", 0.1, 20) == {report.colour_named("tier3")}
    assert report.colours(".lane canvas", 0.35, 20) == {report.colour_named("tier0")}
    assert report.colours(".lane canvas", 0.43, 20) == {report.colour_named("gc")}
    report.drag_timeline(0.69, 0.51)
    functions, source, deopts = report.visit_every_view()[1:]
    assert [name for name in ("main", "draw", "parse") if f"{name} app.js" in functions] == [
        "main",
        "draw",
    ]
    assert "util.js" not in source
    assert "No deopts to show" in deopts
    report.press("1")
    assert report.hover_box(2, 0.05).startswith("draw")
    report.click("link", "Magnify")
    assert report.colours(".lane canvas", 0.1, 20) == {report.colour_named("tier1")}

    report.press("Escape")
    report.click("button", "worker 101")
    assert "work /app/app.js:20 · own code 100%" in report.hover_box(1, 0.5)


def test_a_mark_on_the_timeline_opens_its_deopt(show, profile):
    report = show(profile)
    marks = report.page.locator(".marks canvas")
    marks.click(position={"x": 0.3 * marks.bounding_box()["width"], "y": 7})
    report.settle()
    assert report.text("article h2") == "parse: wrong map"


def test_functions_sort_and_show_callers_and_callees(show, profile):
    report = show(profile, "view=functions")
    assert report.rows()[0] == ["300 ms 30.0%", "300 ms 30.0%", "lex util.js:1", "", "100%", "", ""]
    report.click("button", "Total")
    assert [row[2].split()[0] for row in report.rows()[:2]] == ["main", "parse"]
    report.press("ArrowDown", "ArrowDown")
    assert report.texts("a", report.region("Callers")) == ["500 ms main app.js:1"]
    assert report.texts("a", report.region("Callees")) == [
        "300 ms lex util.js:1",
        "60 ms (garbage collector)",
        "40 ms sort",
    ]
    assert report.texts("a", report.region("Lines")) == ["500 ms 6 return lex(text);"]
    report.click("button", "Function", report.page.locator("thead"))
    report.click("button", "Function", report.page.locator("thead"))
    assert report.rows()[0][2] == "work app.js:20"


def test_source_has_times_tiers_and_the_deopt_at_its_column(show, profile):
    report = show(profile, "view=source")
    report.click("link", "util.js", report.page.get_by_role("navigation", name="Files"))
    assert report.page.locator(".caret").text_content() == " " * 14 + "▲"
    assert report.texts(".inlining li") == ["in lex util.js:2:15", "inlined into parse app.js:6:9"]
    report.click("link", "app.js:6:9")
    assert report.rows(".listing .selected") == [["500 ms", "100 ms", "", "6", "return lex(text);"]]
    assert report.page.locator(".selected .split").get_attribute("title") == "interpreter 100%"
    assert report.page.locator(".caret").text_content() == "\t" + " " * 7 + "▲"


def test_source_follows_the_function_that_was_selected_last(show, profile):
    report = show(profile)
    report.click("link", "lex is the hottest")
    report.press("1")
    report.click_box(2, 0.1)
    report.press("3")
    assert report.rows(".listing .selected")[0][3:] == ["6", "return lex(text);"]
    report.click("link", "lex", report.region("Callees"))
    assert report.text(".path") == UTIL
    report.press("2")
    report.page.get_by_role("cell", name="main app.js").click()
    report.settle()
    report.press("3")
    assert report.text(".path") == APP


def test_arrows_move_among_the_lines_that_have_time(show, profile):
    report = show(profile, "view=source")
    report.click("link", "app.js", report.page.get_by_role("navigation", name="Files"))
    visited = []
    for key in ("ArrowUp", "ArrowUp", "ArrowUp", "ArrowDown"):
        report.press(key)
        visited.append(report.rows(".listing .selected")[0][3])
    assert visited == ["3", "2", "2", "3"]


def test_deopts_have_cost_history_and_hide_the_routine(show, profile):
    report = show(profile, "view=deopts")
    assert report.texts(".deopts > nav a") == ["100 ms parse 1× wrong map · util.js:2"]  # noqa: RUF001
    assert "100 ms in slower tiers, and 0 ms compiling again" in report.text("article")
    assert report.colours(".history .lane canvas", 0.1, 30) == {report.colour_named("tier3")}
    assert report.colours(".history .lane canvas", 0.4, 30) == {report.colour_named("tier0")}
    report.click("checkbox", "Routine")
    report.press("ArrowDown")
    assert report.text("article h2") == "start: prepare for OSR"


def test_a_deopt_before_the_chosen_time_keeps_its_cost_in_it(show, profile):
    report = show(profile, "view=deopts&range=350_500")
    assert report.texts(".deopts > nav a") == ["50 ms parse earlier wrong map · util.js:2"]
    assert "An earlier eager deopt" in report.text("article")


def test_the_keyboard_reaches_a_line_of_source(show, profile):
    report = show(profile)
    report.press("ArrowDown", "ArrowDown", "ArrowRight")
    assert report.text(".details h2") == "draw"
    report.press("ArrowLeft", "Enter", "ArrowDown")
    assert report.hover_box(2, 0.95).startswith("parse")
    report.press("s")
    assert report.text(".path") == UTIL
    report.press("+", "]")
    assert report.state["range"] == "500_999.501"
    report.press("?")
    assert report.page.get_by_role("dialog").is_visible()


@pytest.mark.parametrize("width", [700, 900, 2560])
def test_no_view_overflows_the_window(show, profile, width):
    report = show(profile, "fn=1&range=1_900&threads=0")
    report.resize(width, 640)
    for key in "1234":
        report.press(key)
        size = "[document.documentElement.scrollWidth, document.documentElement.scrollHeight]"
        assert report.page.evaluate(size) == [width, 640]
