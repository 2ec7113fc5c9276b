"""After the same steps, Firefox shows what Chromium does, which the other tests check."""

import json

import pytest

from tests.support import machine
from tests.support.command import truestack
from tests.support.firefox import firefox
from tests.support.pages import SETTLED
from tests.support.profiles import APP, Sketch, js
from truestack.model.frames import Owner

SMALL = {"width": 900, "height": 650}
# A range's digits and the ticks of an axis depend on the widths of fonts and scroll bars.
_SHOWN = """(() => {
    const text = selector => [...document.querySelectorAll(selector)].map(each => each.textContent);
    const canvas = document.querySelector(".flame canvas");
    const painted = () => {
        const copy = new OffscreenCanvas(canvas.width, 80).getContext("2d");
        copy.drawImage(canvas, 0, 0);
        const pixels = new Uint32Array(copy.getImageData(0, 0, canvas.width, 80).data.buffer);
        const style = getComputedStyle(document.body);
        return ["own", "dependency", "tier0", "tier3", "match", "slower-strong"].filter(name => {
            const bytes = `${style.getPropertyValue(`--${name}`)}ff`.match(/\\w\\w/g);
            const [colour] = new Uint32Array(Uint8Array.from(bytes, each => `0x${each}`).buffer);
            return pixels.filter(each => each === colour).length > 100;
        });
    };
    const {scrollWidth, scrollHeight} = document.documentElement;
    return {
        state: location.hash.replace(/range=[^&]*/, "range"),
        texts: text("aside, header, .toolbar, search, tbody, .details, nav, article > p, .loads"),
        colours: canvas && painted(),
        size: [scrollWidth, scrollHeight],
    };
})()"""


class Chromium:
    """As the Firefox `Tab`."""

    def __init__(self, page):
        self.page, self.evaluate, self.press = page, page.evaluate, page.keyboard.press

    def drag(self, start, end):
        self.page.mouse.move(*start)
        self.page.mouse.down()
        self.page.mouse.move(*end)
        self.page.mouse.up()


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with firefox(machine.program("firefox-esr"), tmp_path_factory.mktemp("firefox")) as found:
        yield found


def recording(lexing=30):
    """Nothing runs around 25% and 75% of its time, where a drag's ends may differ by a pixel."""
    made = Sketch({APP: "function main() {\n  parse();\n}\nfunction lex() {\n  return a.b;\n}\n"})
    pad = js("pad", 2, file="/app/node_modules/pad/index.js", owner=Owner.DEPENDENCY)
    main = js("main", 2, tier="interpreter")
    made.run_for(20, main, pad).compiled(js("lex", start=4))
    made.now += 40_000_000
    made.run_for(10, main, js("lex", 5, start=4, tier="turbofan")).deopt(js("lex", 5, 12, start=4))
    made.run_for(lexing, main, js("lex", 5, start=4, tier="interpreter"))
    made.now += 40_000_000
    return made.run_for(20, main, pad._replace(unsure="it may be wrong"))


def take(driver, step):
    """Keys; or a selector, the shares of its width between which to drag, and how far down."""
    if isinstance(step, str):
        for key in step.split():
            driver.press(key)
    else:
        selector, start, end, down = step
        box = driver.evaluate(
            f"document.querySelector({json.dumps(selector)}).getBoundingClientRect().toJSON()"
        )
        y = round(box["y"] + down)
        driver.drag(*((round(box["x"] + each * box["width"]), y) for each in (start, end)))
    driver.evaluate(SETTLED)


def assert_same_in_both(tab, report, steps):
    report.resize(**SMALL)
    tab.open(report.url, SMALL)
    drivers, last = (tab, Chromium(report.page)), None
    for step in ["", *steps]:
        for driver in drivers:
            take(driver, step)
        shown, expected = (driver.evaluate(_SHOWN) for driver in drivers)
        assert shown == expected, step
        assert shown != last, f"{step} changed nothing"
        assert shown["colours"] != [], "a flame graph is painted"
        assert shown["size"] == list(SMALL.values())
        last = shown
    assert tab.faults == []


def test_a_recording(show, tab):
    steps = [
        (".flame canvas", 0.75, 0.75, 50),
        *["Escape", "c", "t", "i", "2", "ArrowDown", "s", "4", "5", "1", "i"],
        (".timeline .marks", 0.25, 0.75, 7),
        (".finding", 0.5, 0.5, 10),
        *["1", "/ l e x", "Enter", "Escape", "ArrowDown", "Tab Enter"],
    ]
    assert_same_in_both(tab, show(recording().build()), steps)


def test_a_comparison(show, tab, tmp_path):
    runs = [recording(lexing).save(tmp_path / str(lexing)) for lexing in (30, 300)]
    truestack("diff", *runs, "-o", tmp_path / "diff.html")
    report = show((tmp_path / "diff.html").read_text())
    assert_same_in_both(tab, report, [(".flame canvas", 0.25, 0.25, 50), "2"])
