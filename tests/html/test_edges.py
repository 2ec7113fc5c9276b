"""Profiles at the limits, and pages that are not as they were written."""

import re

import pytest

from tests.support.profiles import APP, Sketch, builtin, js, kernel, native, profile_of
from truestack.model.frames import IDLE
from truestack.views.html.report import render

ODD = "</script><img src=x onerror=alert(1)><!-- \u2028 \\ ' \" ${x} $payload &amp; 😀"


def test_an_empty_profile_says_so(show):
    flame, functions, source, deopts = show(Sketch().build()).visit_every_view()
    assert "has no samples" in flame
    assert "has no samples" in functions
    assert "No line numbers" in source
    assert "No deopts to show" in deopts


def test_a_log_without_samples_still_shows_its_deopts(show):
    report = show(Sketch().deopt(js("f", 3, 4)).build(), "view=deopts")
    assert report.text("article h2") == "f: wrong map"
    assert "no timed samples" in report.text("article")


def test_a_single_sample(show):
    report = show(profile_of({"main;leaf": 1}, deopts_logged=False))
    assert "100% · 1 ms · 1 sample" in report.hover_box(2, 0.5)
    assert "Few samples" in report.text("aside")
    assert "did not log deopts" in report.visit_every_view()[3]


@pytest.mark.parametrize("fragment", ["", "invert=1"])
def test_a_stack_10000_deep_scrolls_to_its_end(show, fragment):
    report = show(profile_of({("first", *["again"] * 9998, "last"): 5}), fragment)
    report.page.locator(".flame").evaluate("flame => flame.scrollTo(0, 20 * 9980)")
    report.settle()
    top = report.page.locator(".flame").evaluate("flame => flame.scrollTop")
    row = 10_000 - top / 20
    assert report.hover_box(row, 0.5).startswith("first" if fragment else "last")
    report.click_box(row, 0.5)
    report.page.reload()
    report.settle()
    assert report.page.locator(".flame").evaluate("flame => flame.scrollTop") > 20 * 9950
    report.press("2")
    assert ["", "5 ms 100%", "again app.js:1"] in [row[:3] for row in report.rows()]


def test_lines_keep_their_time_without_source_text(show, tmp_path):
    on_disk = tmp_path / "private.js"
    on_disk.write_text("not for the report\n" * 9)
    made = Sketch().run_for(3, js("f", 7, file=str(on_disk)))
    saved = Sketch({APP: "not for the report\n" * 9}).run_for(3, js("f", 7))
    for page in (render(made.build()), render(saved.build(), include_source=False)):
        report = show(page, "view=source")
        assert "no text of this file" in report.text("main")
        assert report.rows() == [["3 ms", "3 ms", "", "7", ""]]


def test_time_without_a_line_is_shown_and_no_lesser_line_is_blamed(show):
    made = Sketch({APP: "setUp();\nJSON.parse(text);\n"})
    made.run_for(10, js("main", 1, tier="interpreter"))
    made.run_for(80, js("main", tier="sparkplug"), builtin("JsonParse"))
    report = show(made.build())
    assert report.texts(".finding") == [
        "main is the hottest code, with 100% of the time. It spends 88.9% of that in JsonParse."
    ]
    report.click("link", "main is the hottest")
    assert report.hover_box(2, 0.5).startswith("JsonParse")
    assert report.texts(".entry", report.region("Lines")) == [
        "80 ms line not known",
        "10 ms 1 setUp();",
    ]
    report.press("s")
    assert report.text(".toolbar .badge") == "80 ms with no known line"
    assert report.texts(".source nav a")[0] == "90 ms app.js"


def test_names_paths_and_source_stay_text(show):
    file = f"/app/{ODD}.js"
    frame = js(ODD, 1, 2, file=file, tier=ODD, unsure=ODD)
    line = ODD.replace("\u2028", "")
    made = Sketch({file: line}, command=[ODD], warnings=[ODD])
    thread = made.thread(7, 8, ODD, process_name=ODD)
    made.run_for(9, frame, thread=thread).deopt(frame, reason=ODD).run_for(1, "lone \udc80")
    report = show(made.build(), "view=functions")
    assert report.page.locator("tbody .name").first.text_content() == ODD
    assert report.page.locator("h1").text_content() == ODD
    report.press("ArrowDown", "s")
    assert report.page.locator("td.code").text_content() == line
    assert report.page.locator(".path").text_content() == file
    report.press("4")
    assert report.page.locator("article h2").text_content() == f"{ODD}: {ODD}"
    report.press("1")
    assert "<img src=x" in report.hover_box(1, 0.5)
    assert report.page.locator("img").count() == 0


def test_the_policy_lets_only_the_bundle_run(show):
    page = render(profile_of({"main": 1}))
    assert "content=\"default-src 'none'; script-src 'sha256-" in page
    report = show(page.replace("</body>", "<script>window.ran = true</script></body>"))
    assert report.page.evaluate("window.ran") is None
    assert "Content Security Policy" in report.faults.pop()


def test_a_damaged_page_says_so(show):
    page = re.sub(r'(octet-stream">.{40}).{40}', r"\1", render(profile_of({"main": 1})))
    assert "damaged" in show(page).text("#app")


def test_a_link_from_another_report_falls_back(show):
    numbers = "".join(f"&{key}=999" for key in ("fn", "focus", "zoom", "file", "site", "event"))
    report = show(profile_of({"main;leaf": 4}), f"view=x&range=b_%&sort=-&line=-1{numbers}")
    assert report.hover_box(2, 0.5).startswith("leaf")
    report.visit_every_view()
    assert "No samples in the chosen" in report.load("threads=999").text("main")


def test_a_minified_line_is_cut_into_rows_with_their_own_time(show):
    line = "😀" * 100 + "a" * 100 + "b" * 100
    made = Sketch({APP: line}).run_for(2, js("f", 1, 250)).run_for(5, js("g", 1, 301))
    assert show(made.build(), "view=source").rows() == [
        ["", "", "", "1", "😀" * 100],
        ["2 ms", "2 ms", "", "1:201", "a" * 100],
        ["5 ms", "5 ms", "", "1:301", "b" * 100],
    ]


def test_a_huge_file_keeps_the_lines_near_samples(show):
    text = "\r\n".join(f"call({number});" for number in range(1, 300_000))
    report = show(Sketch({APP: text}).run_for(2, js("f", 250_000)).build(), "view=source")
    lines = [1, 2, 3, *range(249_998, 250_003)]
    assert [row[3:] for row in report.rows()] == [[str(n), f"call({n});"] for n in lines]
    assert "Only the lines near samples" in report.text("main")


def test_long_lists_grow_on_request(show):
    made = Sketch({APP: "x\n" * 1000})
    for number in range(1, 251):
        made.run_for(1, js(f"f{number}", 1))
    report = show(made.build(), "view=functions")
    for _ in range(2):
        report.page.locator(".scroll").evaluate("box => box.scrollTo(0, box.scrollHeight)")
        report.settle()
    assert len(report.rows()) == 250
    report.press("3")
    report.click("button", "Show later lines")
    assert report.rows()[-1][3] == "600"


def test_events_stay_apart_and_samples_without_times_are_counted(show):
    made = Sketch(events=["cycles", "unused", "faults"])
    made.run_for(3, "spin").run_for(2, "touch", event=2, weight_ns=0, count=600)
    report = show(made.build(), "view=functions")
    assert [row[::2][:2] for row in report.rows()] == [["3 ms 100%", "spin app.js:1"]]
    report.page.get_by_label("Event").select_option(label="faults")
    report.settle()
    assert [row[::2][:2] for row in report.rows()] == [["1,200 100%", "touch app.js:1"]]


def test_idle_time_is_no_part_of_the_findings(show):
    report = show(profile_of({(IDLE,): 90, ("main",): 10}))
    assert report.texts(".finding") == ["main is the hottest code, with 100% of the time."]


def test_a_native_program_gets_a_finding_and_a_timeline_by_owner(show):
    report = show(profile_of({(native("main", "/bin/x"), kernel("read")): 500}))
    assert report.texts(".finding") == [
        "main is the hottest code, with 100% of the time. It spends 100% of that in read."
    ]
    assert report.colours(".lane canvas", 0.5, 20) == {report.colour_named("kernel")}


def test_a_stack_that_is_all_folded_keeps_its_time(show):
    report = show(profile_of({(native("run"),): 3, ("main",): 1}), "fold=native")
    assert "(folded) native 75.0%" in report.hover_box(1, 0.1)


def test_many_processes_share_rows_until_all_are_asked_for(show):
    made = Sketch()
    for pid in range(1, 31):
        made.run_for(pid, f"f{pid}", thread=made.thread(pid, pid, "cc", process_name="cc"))
    report = show(made.build())
    assert report.texts(".process")[::6] == ["cc 30 30 ms", "24 other processes 300 ms"]
    report.click("button", "All threads")
    report.click("button", "cc 1 1 ms")
    assert report.hover_box(1, 0.9).startswith("f1 ")
