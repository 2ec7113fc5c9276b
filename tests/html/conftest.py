import itertools
from contextlib import ExitStack

import pytest
from playwright.sync_api import BrowserContext, expect

from tests.support import machine
from tests.support.pages import ReportPage, chromium
from truestack.views.html.report import render

expect.set_options(timeout=60_000)

_VIEWPORT = {"width": 1366, "height": 768}
_CONTEXT = pytest.StashKey[BrowserContext]()


@pytest.fixture(scope="module")
def browser_context(request):
    """One for this folder's tests. It ends with them, since a thread can have only one driver."""
    folder = request.node.parent
    if _CONTEXT not in folder.stash:
        resources = ExitStack()
        folder.addfinalizer(resources.close)
        browser = resources.enter_context(chromium(machine.program("chromium")))
        folder.stash[_CONTEXT] = context = browser.new_context(viewport=_VIEWPORT)
        resources.callback(folder.stash.__delitem__, _CONTEXT)
        context.set_default_timeout(60_000)
    return folder.stash[_CONTEXT]


@pytest.fixture
def show(browser_context, tmp_path):
    """Opens a profile, or a page's text, from file://. Any error or request fails the test."""
    opened, numbers = [], itertools.count()
    # Those of earlier tests, since a new tab costs more than most tests do.
    tabs = browser_context.pages

    def show(profile, fragment=""):
        path = tmp_path / f"report {next(numbers)}.html"
        path.write_text(profile if isinstance(profile, str) else render(profile), "utf-8")
        opened.append(
            report := ReportPage(tabs.pop(0) if tabs else browser_context.new_page(), path)
        )
        report.page.bring_to_front()  # behind another, it would draw one frame a second
        if report.page.viewport_size != _VIEWPORT:
            report.resize(**_VIEWPORT)
        return report.load(fragment)

    yield show
    for report in opened:
        report.release()
    assert [fault for report in opened for fault in report.faults] == []
