"""Ways into the parts of a flame graph that are narrow or far down."""

from tests.support.profiles import Sketch, builtin, internal, js, profile_of
from truestack.model.frames import UNRESOLVED, Owner


def library(name, **state):
    return js(name, file="/app/node_modules/web/index.js", owner=Owner.DEPENDENCY, **state)


def server(*odd_frames):
    way_in = [library(f"in{depth}") for depth in range(20)]
    way_on = [*(library(f"on{depth}") for depth in range(8)), *odd_frames]
    made = Sketch()
    made.run_for(50, *way_in, "logIn", *way_on, "getUser")
    made.run_for(30, *way_in, "logIn", *way_on, *way_in[:3], "getOrder")
    return made.run_for(20, *way_in[:5], library("parseHeaders")).build()


def names_down(report, across, rows):
    return [report.hover_box(row, across).partition(" ")[0] for row in rows]


def test_a_servers_handlers_are_on_the_first_screen(show):
    report = show(server())
    assert report.hover_box(1, 0.1).startswith("20 rows of frames that lead to own code 100 ms in0")
    assert names_down(report, 0.1, [2, 4]) == ["logIn", "getUser"]
    assert "getOrder /app/app.js:1 · own code 30.0%" in report.hover_box(4, 0.6)
    assert report.hover_box(2, 0.9).startswith("parseHeaders"), "no side branch is lost"

    report.click_box(1, 0.1)
    assert names_down(report, 0.1, [1, 2, 3]) == ["in0", "in1", "in2"]
    report.press("Escape")
    report.click("checkbox", "Compact")
    assert names_down(report, 0.1, [1, 2, 3]) == ["in0", "in1", "in2"]


def test_a_shared_row_hides_no_gap_doubt_or_match(show):
    report = show(server(library("guessed", unsure="it may be wrong"), UNRESOLVED))
    assert "Some are unsure" in report.hover_box(3, 0.1)
    assert len(report.box_colours(3, 0.4, 20)) > 1
    assert report.hover_box(4, 0.1).startswith("(unresolved function)")
    report.search("in10")
    assert report.hover_box(2, 0.1).startswith("in10")


def test_a_library_that_own_code_calls_keeps_its_rows(show):
    inside = ("main", *(library(f"f{depth}") for depth in range(6)))
    report = show(profile_of({inside: 70, (*inside, "plugin"): 30}))
    assert names_down(report, 0.1, [2, 3]) == ["f0", "f1"]


def test_frames_too_narrow_to_draw_can_all_be_reached(show):
    made = Sketch().run_for(1, "main", "big", weight_ns=2000 * 10**6)
    for number in range(1000):
        made.run_for(1, "main", f"small{number}")
    report = show(made.build(), "invert=1")
    assert report.hover_box(1, 0.9).startswith("1,000 frames too narrow to draw")
    report.click_box(1, 0.9)
    first = report.hover_box(1, 0.01)
    assert first.startswith("small")
    assert report.hover_box(2, 0.01).startswith("main")
    report.click_box(1, 0.99)
    second = report.hover_box(1, 0.01)
    assert second.startswith("small")
    assert second != first
    assert report.load(report.page.url.partition("#")[2]).hover_box(1, 0.01) == second
    report.press("Escape", "ArrowDown", "ArrowRight", "Enter")
    assert report.hover_box(1, 0.01) == first


def test_a_search_lights_the_way_to_a_narrow_deep_match_and_enter_goes_there(show):
    made = Sketch().run_for(1, "main", "busy", weight_ns=10**10)
    made.run_for(3, "main", "first", *["again"] * 200, "needle")
    made.run_for(2, "main", "second", "needle")
    report = show(made.build())
    lit = report.colour_named("match")
    assert lit not in report.box_colours(2, 0.9, 200)
    assert report.search("needle") == "<0.1% matched"
    assert lit in report.box_colours(2, 0.9, 200)

    depths = []
    for _ in range(3):
        report.press("Enter")
        assert report.text(".details h2") == "needle"
        depths.append(len(report.state["zoom"].split(".")))
        top = report.page.locator(".flame").evaluate("flame => flame.scrollTop")
        assert report.hover_box(depths[-1] - top / 20, 0.5).startswith("needle")
    assert depths == [203, 3, 203]

    report.load("invert=1&search=second").press("Enter")
    assert names_down(report, 0.9, [1, 2]) == ["needle", "second"]


def test_a_search_says_why_it_finds_nothing(show):
    made = Sketch().run_for(5, "main", builtin("sort"), internal("Compare")).run_for(5, "late")
    report = show(made.build(), "range=0_5")
    assert report.search("nowhere") == "no function matches"
    assert report.search("late") == "not in these samples"
    assert report.search("Compare") == "hidden: see the switches"
    assert report.search("/(/").startswith("Bad pattern: ")
    for query in ("/MAIN/i", "app.js:1", "main "):
        assert report.search(query) == "100% matched"


def test_enter_belongs_to_the_link_that_has_the_focus(show):
    report = show(profile_of({"main;parse": 5, "main;draw": 3}))
    report.click("button", "Top down")
    report.press("ArrowDown", "ArrowDown", "Enter")
    assert report.hover_box(2, 0.9).startswith("parse")

    report.load().press("ArrowDown", "Tab", "Enter")
    assert report.state["view"] == "source"
    assert "zoom" not in report.state


def test_a_zoom_ends_when_a_filter_leaves_out_its_frame(show):
    report = show(profile_of({"main;parse": 50, "main;draw": 30, "other": 20}))
    report.click_box(2, 0.1)
    report.drag_timeline(0.3, 0.9)
    assert report.hover_box(2, 0.9).startswith("parse")
    report.drag_timeline(0.6, 0.99)
    assert "zoom" not in report.state
    assert report.hover_box(1, 0.9).startswith("other")
    assert "Zoomed" not in report.text(".toolbar")
