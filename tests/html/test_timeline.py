"""Choosing time, threads and deopts."""

from tests.support.profiles import APP, Sketch, js, profile_of


def span(report, key):
    return [round(float(moment)) for moment in report.state[key].split("_")]


def test_keys_move_and_widen_a_magnified_range(show):
    report = show(profile_of({"main": 1000}), "range=400_500")
    report.click("link", "Magnify")
    steps = []
    for key in "]-+[":
        report.press(key)
        steps.append((span(report, "range"), span(report, "window")))
    assert steps == [
        ([450, 550], [450, 550]),
        ([400, 600], [400, 600]),
        ([450, 550], [400, 600]),
        ([400, 500], [400, 600]),
    ]
    report.press(*"----")
    assert report.state == {}


def test_a_drag_along_the_marks_is_a_range_and_a_click_opens_one(show):
    made = Sketch()
    for _ in range(200):
        made.run_for(1, "f").deopt(js("f", 2))
    report = show(made.build())
    report.drag_timeline(0.25, 0.5, along=".marks")
    assert (list(report.state), span(report, "range")) == (["range"], [50, 100])
    marks = report.page.locator(".timeline .marks canvas")
    marks.click(position={"x": 0.3 * marks.bounding_box()["width"], "y": 7})
    report.settle()
    assert (report.state["view"], span(report, "range")) == ("deopts", [50, 100])
    report.page.locator(".timeline .lane").click()
    report.settle()
    assert "range" not in report.state


def test_a_process_is_listed_once_and_names_its_chip(show):
    made = Sketch().run_for(9, "alone")
    for tid in (200, 201, 202):
        made.run_for(5, "work", thread=made.thread(200, tid, "node"))
    processes = made.builder.processes
    processes[1] = processes[1]._replace(title="worker.js", parent=100)
    report = show(made.build())
    assert report.texts(".timeline button bdi") == [
        "worker.js 200",
        "main thread",
        "thread 201",
        "thread 202",
        "node 100",
    ]
    title = report.page.locator(".process").first.get_attribute("title")
    assert "worker.js 200, started by node 100" in title
    for name in ("worker.js 200", "thread 201", "node 100"):
        report.click("button", name)
        assert report.texts(".tabs .chip") == [name]


def test_a_single_deopt_shows_its_mark_time_and_caret(show):
    made = Sketch({APP: "first();\n" + "pad + " * 35 + "point.x;\n"})
    made.compiled("f").run_for(500, js("f", 1, tier="turbofan"))
    made.deopt(js("f", 2, 217), reason="rare")
    for _ in range(3):
        made.deopt(js("f", 1, 1), reason="common")
    made.run_for(500, js("f", 1, tier="interpreter"))
    report = show(made.build(), "view=deopts")
    report.resize(900, 650)
    report.click("link", "rare")
    assert "1 eager deopt from turbofan, at 0.500 s" in report.text("article")
    assert report.colour_named("deopt") in report.colours(".history .marks canvas", 0.49, 5, 12)
    assert report.colour_named("accent") in report.colours(".timeline .marks canvas", 0.49, 5, 12)
    assert report.is_in_sight("article .caret")
    code, caret = report.page.locator("article pre").inner_text().splitlines()
    assert code[caret.index("▲") :] == "x;"


def test_the_history_reaches_back_to_a_deopt_before_the_chosen_time(show):
    made = Sketch().compiled("f").run_for(100, js("f", 1, tier="turbofan")).deopt(js("f", 1))
    made.run_for(400, js("f", 1, tier="interpreter"))
    report = show(made.build(), "view=deopts&range=300_500")
    assert "An earlier eager deopt from turbofan, at 0.100 s" in report.text("article")
    assert report.colour_named("deopt") in report.colours(".history .marks canvas", 0, 5, 9)


def test_processes_that_hardly_ran_share_a_row(show):
    made = Sketch().run_for(1000, "serve")
    for pid in (200, 300, 400):
        made.run_for(1, "run", thread=made.thread(pid, pid, "sh"))
    report = show(made.build())
    assert report.texts(".process bdi") == ["node 100", "3 other processes"]
    report.click("button", "All threads")
    assert len(report.texts(".process bdi")) == 4
