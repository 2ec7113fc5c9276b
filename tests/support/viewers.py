"""Asks real viewers what they see in an export. None of them reaches the network.

Each `*_totals` gives {function name: (self, total)}.
"""

import base64
import json
import os
import re
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import contextmanager

import pytest

from tests.support import machine

_DEVTOOLS = """
import { readFileSync } from 'node:fs';
const [model, path] = process.argv.slice(1);
const { CPUProfileDataModel } = await import(model);
const profile = new CPUProfileDataModel(JSON.parse(readFileSync(path, 'utf8')));
const nodes = [...profile.root.children];
for (const node of nodes) for (const child of node.children) nodes.push(child);
const drawn = {};
profile.forEachFrame(() => {}, (depth, node, index, start, total, self) => {
  drawn[node.id] = (drawn[node.id] ?? 0) + self;
});
console.log(JSON.stringify(nodes.map(node => ({
  id: node.id, parent: node.parent.id, name: node.functionName, url: node.url,
  line: node.lineNumber, self: node.self, drawn: drawn[node.id] ?? 0, ticks: node.positionTicks,
}))));
"""
# To milliseconds, or to bytes.
_FACTORS = {"ns": 1e-6, "µs": 1e-3, "ms": 1, "s": 1e3, "": 1, "B": 1, "KB": 1024}


def _output(*command, **options):
    result = subprocess.run([*map(str, command)], capture_output=True, check=False, **options)
    assert result.returncode == 0, result.stderr + result.stdout
    return result.stdout.decode()


def pprof(path, *options):
    return _output(machine.program("pprof"), *options, path)


def pprof_totals(path, *options, unit="ms"):
    """In `unit`, where the chosen sample type converts to that."""
    table = pprof(path, "-top", "-nodefraction=0", "-nodecount=0", f"-unit={unit}", *options)
    row = rf"^ *([\d.]+)(?:{unit})? +\S+% +\S+% +([\d.]+)(?:{unit})? +\S+%  "
    cells = re.split(row, table, flags=re.MULTILINE)[1:]
    return {
        re.sub(r"( \((partial-)?inline\))?\n\Z", "", name): (float(own), float(total))
        for own, total, name in zip(cells[::3], cells[1::3], cells[2::3], strict=True)
    }


def devtools_nodes(path):
    """Chrome's call tree, parents first. `self` is by hit count and `drawn` by the timeline."""
    model = machine.npm_package("@paulirish/trace_engine") / "models/cpu_profile"
    arguments = (model / "CPUProfileDataModel.js", path)
    return json.loads(_output(machine.node(), "--input-type=module", "-e", _DEVTOOLS, *arguments))


def devtools_totals(path):
    """In milliseconds."""
    nodes = {node["id"]: node for node in devtools_nodes(path)}
    own, total = Counter(), Counter()
    for leaf in (node for node in nodes.values() if node["self"]):
        own[leaf["name"]] += leaf["self"]
        names, node = set(), leaf
        while node:
            names.add(node["name"])
            node = nodes.get(node["parent"])
        total.update(dict.fromkeys(names, leaf["self"]))
    return {name: (round(own[name], 3), round(total[name], 3)) for name in total}


@contextmanager
def firefox(path):
    """Yields a function that puts one query to a private session of the Firefox Profiler."""
    script = machine.npm_package("@firefox-devtools/profiler-cli") / "dist/profiler-cli.js"
    command, session = (machine.node(24), script), ("--session", "test")
    # The folder holds a socket, whose path must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as sessions:
        env = os.environ | {
            "PROFILER_CLI_SESSION_DIR": sessions,
            "PROFILER_CLI_LOAD_TIMEOUT_MS": "120000",
            "PROFILER_CLI_NO_SYMBOLICATE": "1",
        }

        def attempt(*words):
            return subprocess.run([*command, *words], capture_output=True, text=True, env=env)

        try:
            loaded = attempt("load", path, *session)
            # It waits half a second for its daemon, which on a busy machine starts later.
            assert loaded.returncode == 0 or "did not become ready" in loaded.stderr, loaded.stderr
            deadline = time.monotonic() + 60
            while loaded.returncode:
                assert time.monotonic() < deadline, loaded.stderr
                time.sleep(0.5)
                loaded = attempt("status", *session)
            yield lambda *query: json.loads(_output(*command, *query, *session, "--json", env=env))
        finally:
            attempt("stop", session[1])


def firefox_totals(path):
    """Over all threads, in samples, or in milliseconds where the export is weighted by time."""
    own, total = Counter(), Counter()
    with firefox(path) as ask:
        # One by one, since it ignores weights when it joins threads.
        for thread in ask("thread", "list", "--limit", "0")["threads"]:
            options = ("--thread", thread["threadHandle"], "--limit", "0", "--include-idle")
            for function in ask("thread", "functions", *options)["functions"]:
                own[function["name"]] += function["selfSamples"]
                total[function["name"]] += function["totalSamples"]
    return {name: (own[name], total[name]) for name in total}


def speedscope_totals(path):
    """Over all of the file's profiles, from the sandwich view's table; time in milliseconds."""
    playwright = pytest.importorskip("playwright.sync_api")
    application = machine.npm_package("speedscope") / "dist/release/index.html"
    # With a script to load, it offers the function by which its own command hands over a file.
    (script := path.with_suffix(".js")).touch()
    content = base64.b64encode(path.read_bytes()).decode()
    own, total = Counter(), Counter()
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=machine.program("chromium"))
        page = browser.new_page(viewport={"width": 900, "height": 1200}, offline=True)
        page.set_default_timeout(120_000)
        # It ignores a file that arrives before its canvas is ready.
        with page.expect_console_message(lambda message: "WebGL initialized" in message.text):
            page.goto(f"{application.as_uri()}#view=sandwich&localProfilePath={script}")
        page.wait_for_function("window.speedscope")
        page.evaluate("text => speedscope.loadFileFromBase64('a.speedscope.json', text)", content)
        profiles = json.loads(path.read_bytes())["profiles"]
        for number, profile in enumerate(profiles, 1):
            page.get_by_text("Symbol Name").wait_for()
            if len(profiles) > 1:
                page.get_by_text(f"({number}/{len(profiles)})").wait_for()
            assert profile["name"] in page.text_content("body")
            rows = page.eval_on_selector_all(
                "tr:has(td:has-text('%)'))",
                "rows => rows.map(row => [...row.cells].map(c => c.textContent))",
            )
            for whole, alone, name in rows:
                own[name] += _amount(alone)
                total[name] += _amount(whole)
            page.keyboard.press("n")
        browser.close()
    return {name: (own[name], total[name]) for name in total}


def _amount(cell):
    number, unit = re.match(r"([\d.,]+) ?([^\s(]*) ", cell).groups()
    return float(number.replace(",", "")) * _FACTORS[unit]
