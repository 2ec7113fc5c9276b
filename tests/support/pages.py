"""Drives an HTML report in Chromium as a reader would."""

import contextlib
import itertools
import re
from urllib.parse import parse_qsl, urlsplit

from playwright.sync_api import expect, sync_playwright

ROW_HEIGHT = 20
# These are for a whole page, and stand apart under a filter.
WAIT_FINDINGS = {
    "stall",
    "sync-call",
    "serial-awaits",
    "starved",
    "leak",
    "garbage",
    "memory-growth",
}
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# Resolves once the page has drawn what the last action changed. It learns of a followed link by an
# event, and a browser may draw any number of frames before it sends that.
SETTLED = """(async () => {
    if (window.announced === undefined) {
        window.announced = location.hash;
        addEventListener("hashchange", ({newURL}) => window.announced = new URL(newURL).hash);
    }
    do await new Promise(requestAnimationFrame);
    while (window.announced !== location.hash || !document.querySelector("#app > *"));
    await new Promise(requestAnimationFrame);
})()"""


@contextlib.contextmanager
def chromium(executable):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=QUIET)


def squeezed(text):
    return re.sub(r"\s+", " ", text).strip()


class ReportPage:
    """Collects in `faults` every console message, error, dialog and request but the page's own."""

    def __init__(self, page, path):
        self.page, self.url, self.faults = page, path.as_uri(), []
        self._loads = itertools.count()
        self._listeners = {
            "console": lambda message: self.faults.append(message.text),
            "pageerror": lambda error: self.faults.append(error.stack),
            "dialog": lambda dialog: (self.faults.append(dialog.message), dialog.dismiss()),
            "request": self._check_request,
        }
        for event, listener in self._listeners.items():
            page.on(event, listener)

    def release(self):
        """Leaves the tab to another report, with the mouse over nothing."""
        self.page.mouse.move(0, 0)
        for event, listener in self._listeners.items():
            self.page.remove_listener(event, listener)

    def _check_request(self, request):
        if not re.fullmatch(rf"{re.escape(self.url)}\?\d+(#.*)?", request.url):
            self.faults.append(f"requested {request.url}")

    def load(self, fragment=""):
        # With a new query it is a new document, and not a move within the one that is shown.
        self.page.goto(f"{self.url}?{next(self._loads)}#{fragment}")
        expect(self.page.locator("#app > *").first).to_be_visible()
        self.settle()
        return self

    def settle(self):
        self.page.evaluate(SETTLED)

    def resize(self, width, height):
        self.page.set_viewport_size({"width": width, "height": height})
        while self.page.evaluate("[innerWidth, innerHeight]") != [width, height]:
            self.settle()
        self.settle()

    @property
    def state(self):
        return dict(parse_qsl(urlsplit(self.page.evaluate("location.href")).fragment))

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)
            self.settle()

    def click(self, role, name, within=None):
        (within or self.page).get_by_role(role, name=name).first.click()
        self.settle()

    def region(self, name):
        return self.page.get_by_role("region", name=name, exact=True)

    def texts(self, selector, within=None):
        return list(map(squeezed, (within or self.page).locator(selector).all_inner_texts()))

    def text(self, selector):
        return squeezed(self.page.locator(selector).inner_text())

    def rows(self, selector="tbody tr"):
        """The text of each cell."""
        cells = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
        return [list(map(squeezed, row)) for row in self.page.eval_on_selector_all(selector, cells)]

    def _point(self, depth, across):
        box = self.page.locator(".flame canvas").bounding_box()
        return box["x"] + across * box["width"], box["y"] + (depth + 0.5) * ROW_HEIGHT

    def hover_box(self, depth, across):
        """The tooltip at a row of the flame graph and a share of its width, or "" for none."""
        self.page.mouse.move(*self._point(depth, across))
        self.settle()
        return " ".join(self.texts(".tooltip"))

    def click_box(self, depth, across):
        self.page.mouse.click(*self._point(depth, across))
        self.settle()

    def colours(self, selector, across, y, length=1):
        """The distinct colours in a run of a canvas's pixels."""
        script = """(canvas, [across, y, length]) => {
            const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
            copy.drawImage(canvas, 0, 0);
            return [...copy.getImageData(across * canvas.width, y, length, 1).data];
        }"""
        data = bytes(self.page.locator(selector).first.evaluate(script, [across, y, length]))
        return {f"#{data[at : at + 3].hex()}" for at in range(0, len(data), 4)}

    def box_colours(self, depth, across, length=1):
        return self.colours(".flame canvas", across, depth * ROW_HEIGHT + 15, length)

    def colour_named(self, name):
        script = "name => getComputedStyle(document.body).getPropertyValue(`--${name}`)"
        return self.page.evaluate(script, name)

    def search(self, query):
        """Returns what the search box says."""
        self.page.get_by_role("searchbox").fill(query)
        self.settle()
        return self.text("search output")

    def is_in_sight(self, selector):
        """Whether the middle of an element's last character is on the screen, and not covered."""
        script = """element => {
            const range = new Range();
            const texts = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
            while (texts.nextNode()) range.selectNodeContents(texts.currentNode);
            range.setStart(range.endContainer, range.endOffset - 1);
            const {x, y, width, height} = range.getBoundingClientRect();
            return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
        }"""
        return self.page.locator(selector).first.evaluate(script)

    def drag_timeline(self, start, end, along=".lane"):
        box = self.page.locator(f".timeline {along}").first.bounding_box()
        self.page.mouse.move(box["x"] + start * box["width"], box["y"] + 5)
        self.page.mouse.down()
        self.page.mouse.move(box["x"] + end * box["width"], box["y"] + 5, steps=2)
        self.page.mouse.up()
        self.settle()

    def visit_every_view(self):
        """Returns the text of each."""
        texts = []
        for key in "1234":
            self.press(key)
            texts.append(self.text("main"))
        return texts
