"""The steps of docs/growing-process.md, on a real program whose bytes are known."""

import json
from pathlib import Path

import pytest

from tests.support import machine
from tests.support.command import truestack

pytestmark = pytest.mark.exhaustive

SOURCE = Path(__file__).with_name("previews.js").read_text()
GUIDE = Path(__file__).parents[2] / "docs" / "growing-process.md"
LEAKING_LINE = "  audit.push(new Array(500).fill(id));\n"
FIX = "  if (audit.length > 100) audit.shift();\n"
# 30,000 arrays of 500 elements, of 8 bytes each.
LEAKED = 30_000 * 500 * 8


def record(folder, name, source, *options):
    (folder / "previews.js").write_text(source)
    path, command = folder / f"{name}.truestack", (machine.node(24), folder / "previews.js")
    said = truestack("record", *options, "-o", path, "--", *command).stderr
    return path, " ".join(said.split())


def report(path, *options):
    return json.loads(truestack("report", path, "--json", *options).stdout)


def findings(document, code):
    return [each for each in document["findings"] if each["code"] == code]


def test_the_guide_shows_this_program():
    assert SOURCE in GUIDE.read_text()
    assert FIX in GUIDE.read_text()


def test_a_plain_recording_points_to_allocations(tmp_path):
    _, said = record(tmp_path, "plain", SOURCE)
    assert "record --allocations shows which lines keep it" in said


def test_the_leak_is_named_and_the_fix_is_seen(tmp_path):
    leaking, said = record(tmp_path, "leaking", SOURCE, "--allocations")
    assert "remember seems to leak" in said
    document = report(leaking, "--metric", "retained")
    (leak,) = findings(document, "leak")
    line = SOURCE.splitlines(keepends=True).index(LEAKING_LINE) + 1
    assert (leak["function"], leak["line"]) == ("remember", line)
    assert leak["arguments"]["bytes"] == pytest.approx(LEAKED, rel=0.3)
    assert findings(document, "garbage")[0]["function"] == "render"

    mended = SOURCE.replace(LEAKING_LINE, LEAKING_LINE + FIX)
    fixed, _ = record(tmp_path, "fixed", mended, "--allocations")
    assert findings(report(fixed), "leak") == []
    gate = ("--metric", "retained", "--fail-above", "10")
    truestack("diff", leaking, fixed, *gate, status=0)
    regression = truestack("diff", fixed, leaking, *gate, status=1)
    assert "remember" in regression.stdout
