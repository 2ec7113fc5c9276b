import itertools

import pytest
from playwright.sync_api import expect

from tests.support import machine
from tests.support.pages import ReportPage, chromium
from truestack.views.html.report import render

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser_context():
    with chromium(machine.program("chromium")) as browser:
        context = browser.new_context(viewport={"width": 1366, "height": 768})
        context.set_default_timeout(60_000)
        yield context


@pytest.fixture
def show(browser_context, tmp_path):
    """Opens a profile, or a page's text, from file://. Any error or request fails the test."""
    opened, numbers = [], itertools.count()

    def show(profile, fragment=""):
        path = tmp_path / f"report {next(numbers)}.html"
        path.write_text(profile if isinstance(profile, str) else render(profile), "utf-8")
        opened.append(ReportPage(browser_context.new_page(), path))
        return opened[-1].load(fragment)

    yield show
    for report in opened:
        report.page.close()
    assert [fault for report in opened for fault in report.faults] == []
