"""What the reader looks at stays where it is, and has room."""

import pytest

from tests.support.profiles import APP, Sketch, js

_LINES_IN_SIGHT = """box => {
    const top = box.querySelector("thead th").getBoundingClientRect().bottom;
    const {bottom} = box.getBoundingClientRect();
    return [...box.querySelectorAll("tbody th")].filter(cell => {
        const edges = cell.getBoundingClientRect();
        return edges.top >= top && edges.bottom <= bottom;
    }).map(cell => Number(cell.textContent));
}"""


@pytest.fixture(scope="module")
def long_file():
    lines = [f"call({number});" for number in range(1, 5001)]
    lines[999] = lines[3999] = "return haystack;"
    made = Sketch({APP: "\n".join(lines)})
    made.run_for(50, js("hot", 20, start=10)).run_for(10, js("far", 3000, start=2990))
    for tid in range(101, 106):
        made.run_for(10, js("hot", 20, start=10), thread=made.thread(100, tid, "worker"))
    return made.build()


def lines_in_sight(report):
    return report.page.locator(".source .scroll").evaluate(_LINES_IN_SIGHT)


def open_far(report):
    report.page.get_by_role("cell", name="far app.js").click()
    report.settle()
    report.press("s")
    assert 3000 in lines_in_sight(report)
    return report


def test_the_listing_stays_when_the_drawer_closes_or_a_line_is_chosen(show, long_file):
    report = open_far(show(long_file, "view=functions"))
    first = lines_in_sight(report)[0]
    report.click("link", "Close")
    assert lines_in_sight(report)[0] == first
    report.click("button", str(first + 1))
    assert lines_in_sight(report)[0] == first


def test_the_listing_stays_when_earlier_lines_are_shown(show, long_file):
    report = open_far(show(long_file, "view=functions"))
    report.page.locator(".source .scroll").evaluate("box => box.scrollTo(0, 0)")
    assert lines_in_sight(report)[0] == 2700
    report.click("button", "Show earlier lines")
    assert 2700 in lines_in_sight(report)[:4]
    assert report.rows()[0][3] == "2400"


def test_a_search_of_the_text_keeps_the_listing_and_enter_visits_its_lines(show, long_file):
    report = show(long_file, "view=source")
    before = lines_in_sight(report)
    report.search("HAYSTACK")
    assert lines_in_sight(report) == before
    assert report.text(".badge.match") == "Found in 2 lines"
    for line in (1000, 4000, 1000):
        report.press("Enter")
        assert line in lines_in_sight(report)
    report.search("far")
    report.press("Enter")
    assert 3000 in lines_in_sight(report)


def test_a_small_window_has_room_for_source(show, long_file):
    report = show(long_file, "view=functions")
    report.resize(900, 650)
    assert len(lines_in_sight(open_far(report))) >= 15
    for selector in ("header > button:last-child", ".switches > :last-child", ".details h2"):
        assert report.is_in_sight(selector), selector
    report.click("button", "More")
    assert report.is_in_sight(".details .lists code")


def test_sorting_goes_back_to_the_first_row(show):
    made = Sketch()
    for number in range(90):
        made.run_for(1, f"f{number}")
    report = show(made.build(), "view=functions")
    report.page.locator(".scroll").evaluate("box => box.scrollTo(0, 900)")
    assert not report.is_in_sight("tbody .name")
    report.click("button", "Function", report.page.locator("thead"))
    assert report.is_in_sight("tbody .name")
