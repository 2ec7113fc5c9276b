"""Opens and zooms a large HTML report, beside speedscope: python -m benchmarks.html_report"""

import base64
import random
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import playwright.sync_api

from benchmarks.process import installed
from benchmarks.tables import NOT_MEASURED, print_table, spread
from tests.support import machine
from tests.support.pages import ROW_HEIGHT, chromium
from truestack.model.builder import ProfileBuilder
from truestack.model.frames import Frame, Function, Kind, Owner
from truestack.model.profile import SAMPLE, Process, Run, Thread
from truestack.views.exports import cpuprofile
from truestack.views.html.report import render

SAMPLES, NODES, FUNCTIONS, DEPTH = 1_000_000, 200_000, 5_000, 40
ROUNDS = 3
PATIENCE_SECONDS = 60
# Down the heaviest path and back to the root, twice.
ZOOM_ROWS = [2, 3, 5, 7, 0] * 2

OURS_SHOWN = "document.querySelector('.flame')"
SPEEDSCOPE_SHOWN = "document.body?.textContent.includes('Left Heavy')"
NEXT_FRAME = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
# Notes when the frame after the first view's appearance was done, counted from the navigation.
WATCH = """new MutationObserver(async (_, observer) => {
    if (!(%s)) return;
    observer.disconnect();
    await %s;
    window.shownAt = performance.now();
    console.log("shown");
}).observe(document, { childList: true, subtree: true })"""
CLICK = f"""async y => {{
    const canvas = document.querySelector(".flame canvas");
    const box = canvas.getBoundingClientRect(), before = location.hash, start = performance.now();
    const at = {{ clientX: box.left + 1, clientY: box.top + y }};
    canvas.dispatchEvent(new MouseEvent("click", at));
    await {NEXT_FRAME};
    return location.hash === before ? null : performance.now() - start;
}}"""


def large_profile():
    """A random tree in which each node is a distinct path of functions, and has samples."""
    chance = random.Random(1)
    builder = ProfileBuilder(Run("perf", ["generated"], rate_hz=1000))
    builder.add_thread(Thread(builder.add_process(Process(1, "node")), 1, "node"))
    for number in range(FUNCTIONS):
        function = Function(
            f"function{number}", Kind.JS, Owner.OWN, f"/app/{number // 20}.js", 1, 1
        )
        builder.frame(Frame(function, 2, 1, chance.choice(["interpreter", "maglev", "turbofan"])))
    builder.stacks.add([0])
    depths = [1]
    while len(depths) < NODES:
        parent = int(len(depths) * chance.random() ** 0.5)
        if depths[parent] < DEPTH:
            node = builder.stacks.add([chance.randrange(FUNCTIONS)], parent)
            depths += [depths[parent] + 1] * (node == len(depths))
    samples = np.zeros(SAMPLES, SAMPLE)
    samples["time_ns"] = np.arange(SAMPLES) * 1_000_000
    samples["weight_ns"], samples["count"] = 1_000_000, 1
    samples["stack"] = np.random.default_rng(1).permutation(SAMPLES) % NODES
    builder.add_samples(samples)
    return builder.build()


class Timing(NamedTuple):
    """Milliseconds. On a busy machine, only the CPU time of the page's thread means much."""

    wall: float
    cpu: float


class Tab:
    def __init__(self, browser):
        self.page = browser.new_page(viewport={"width": 1440, "height": 900})
        self._devtools = self.page.context.new_cdp_session(self.page)
        self._devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def _cpu(self):
        metrics = self._devtools.send("Performance.getMetrics")["metrics"]
        return 1000 * next(each["value"] for each in metrics if each["name"] == "TaskDuration")

    def first_view(self, url, shown):
        """None if the view does not come in time."""
        self.page.add_init_script(WATCH % (shown, NEXT_FRAME))
        try:
            with self.page.expect_console_message(
                lambda message: message.text == "shown", timeout=1000 * PATIENCE_SECONDS
            ):
                self.page.goto(url, wait_until="commit")
        except playwright.sync_api.Error:
            return None
        return Timing(self.page.evaluate("window.shownAt"), self._cpu())

    def zoom(self, row):
        before = self._cpu()
        wall = self.page.evaluate(CLICK, (row + 0.5) * ROW_HEIGHT)
        assert wall, "a click zoomed nowhere"
        return Timing(wall, self._cpu() - before)


def cells(timings):
    if None in timings:
        return [f"none in {PATIENCE_SECONDS} s", NOT_MEASURED]
    return [spread([timing[clock] for timing in timings], 0) for clock in range(2)]


def speedscope_url(profile, folder):
    """As speedscope's own command opens a file. A .cpuprofile is its smallest input with times."""
    package = installed(machine.npm_package, "speedscope")
    if not package:
        return None, 0
    saved, loader = folder / "large.cpuprofile", folder / "loader.js"
    with saved.open("wb") as out:
        cpuprofile.write(profile, out)
    content = base64.b64encode(saved.read_bytes()).decode()
    loader.write_text(f"speedscope.loadFileFromBase64('{saved.name}', '{content}')")
    application = Path(package, "dist/release/index.html").as_uri()
    return f"{application}#view=left-heavy&localProfilePath={loader}", saved.stat().st_size


def main():
    profile = large_profile()
    opened, zoomed = [], []
    with tempfile.TemporaryDirectory() as name, chromium(machine.program("chromium")) as browser:
        report = Path(name) / "large.html"
        start = time.process_time()
        size = report.write_text(render(profile), "utf-8")
        writing = time.process_time() - start
        url, their_size = speedscope_url(profile, Path(name))
        for _ in range(ROUNDS):
            tab = Tab(browser)
            opened.append(tab.first_view(report.as_uri(), OURS_SHOWN))
            zoomed += map(tab.zoom, ZOOM_ROWS)
            tab.page.close()
        theirs = [Tab(browser).first_view(url, SPEEDSCOPE_SHOWN)] if url else []
    print_table(
        f"A report of {SAMPLES:,} samples and {NODES:,} nodes",
        ["viewer", "file, MB", "first view, ms", "its CPU", "zoom, ms", "its CPU"],
        [
            ["truestack", f"{size / 1e6:.1f}", *cells(opened), *cells(zoomed)],
            ["speedscope", f"{their_size / 1e6:.1f}", *cells(theirs), *cells([])],
        ],
        f"Writing the report took {writing:.1f} s of CPU. speedscope animates its zoom.",
    )


if __name__ == "__main__":
    main()
