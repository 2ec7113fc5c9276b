"""The judge of real programs tells each way of being wrong from the truth, and from a mark."""

import pytest

from benchmarks.real import stops
from benchmarks.real.identity import same_function
from benchmarks.real.judge import Score, Verdict
from benchmarks.real.mismatches import print_mismatches
from benchmarks.real.stops import Site
from benchmarks.samples import Frame, Role, Sample
from tests.support import machine
from tests.support.recording import run_plainly

RECORDS = False


def site(name):
    return Site(name, "/app.js", ord(name), 1, f"function {name}", ord(name) + 1)


def frame(name, **changes):
    place = {"file": "/app.js", "start_line": ord(name), "start_column": 11}
    return Frame(name, Role.SCRIPT, ord(name) + 1, **place)._replace(**changes)


A, B, C, D, X = map(frame, "abcdx")
TRUTH = tuple(map(site, "abcd"))
STOP = Frame("stop_1", Role.SCRIPT)
NATIVE = Frame("Invoke", Role.OTHER)
UNRESOLVED = Frame("(unresolved function)", Role.SCRIPT, unsure=True)


def scored(*stacks, **options):
    result = Score(**options)
    result.add({"stop_1": TRUTH}, [Sample(tuple(each), True, True) for each in stacks])
    return result


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        ([A, B, C, D], Verdict.EXACT),
        ([NATIVE, A, B, Frame("ArrayMap", Role.BUILTIN), C, D, NATIVE], Verdict.EXACT),
        ([A, frame("b", unsure=True), C, D], Verdict.EXACT),
        ([A, frame("b", line=None), C, D], Verdict.NO_LINE),
        ([A, frame("b", line=1, unsure=True), C, D], Verdict.NO_LINE),
        ([A, frame("b", line=1), C, D], Verdict.WRONG_LINE),
        ([A, C, D], Verdict.WRONG),
        ([A, B, C], Verdict.WRONG),
        ([B, C, D], Verdict.WRONG),
        ([], Verdict.WRONG),
        ([A, B, B, C, D], Verdict.WRONG),
        ([A, C, B, D], Verdict.WRONG),
        ([A, X, C, D], Verdict.WRONG),
        ([A, UNRESOLVED, C, D], Verdict.EXCUSED),
        ([A, Frame("[unknown]", Role.UNKNOWN), D], Verdict.EXCUSED),
        ([A, frame("b", unsure=True), D], Verdict.EXCUSED),
        ([A, B, frame("x", unsure=True), C, D], Verdict.EXCUSED),
        ([Frame("(truncated)", Role.OTHER), C, D], Verdict.EXCUSED),
        # A mark in one place is no excuse for another.
        ([Frame("(truncated)", Role.OTHER), B, D], Verdict.WRONG),
        ([frame("a", unsure=True), B, X, D], Verdict.WRONG),
        ([A, C, frame("d", unsure=True)], Verdict.WRONG),
    ],
)
def test_verdicts(shown, expected):
    assert [case.verdict for case in scored([*shown, STOP, X]).cases] == [expected]


def test_a_stop_without_a_sample_of_its_name_counts_against():
    result = scored([A, B, C, D, UNRESOLVED], [A, B, C, D, Frame("stop_11", Role.SCRIPT)])
    assert (len(result.cases), result.count(Verdict.MISSED), result.true) == (1, 1, 0)


def test_a_stop_is_not_judged_by_its_best_sample():
    right, wrong = [A, B, C, D, STOP], [A, D, STOP]
    assert scored(right, wrong, right).count(Verdict.WRONG) == 1


def test_a_needless_mark_is_counted():
    assert scored([A, frame("b", unsure=True), C, D, STOP]).marked == 1
    assert scored([A, B, C, D, STOP, UNRESOLVED]).marked == 0


def test_only_the_innermost_function_may_be_lacking():
    assert scored([A, B, C, STOP], may_lack_innermost=True).true == 1
    assert scored([A, B, D, STOP], may_lack_innermost=True).true == 0
    assert scored([A, B, STOP], may_lack_innermost=True).true == 0


@pytest.mark.parametrize(
    ("ours", "v8s", "same"),
    [
        ({"file": "/lib/app.js"}, {}, False),
        ({"start_line": 1}, {}, False),
        ({"start_column": 40}, {}, False),
        ({"name": "b"}, {}, False),
        ({"name": "(anonymous)"}, {}, False),
        ({}, {"file": "file:///app.js"}, True),
        ({"name": "(anonymous)"}, {"name": ""}, True),
        ({}, {"name": "renamed"}, True),
        ({"name": "(anonymous)"}, {"name": "key", "header": "[someName]"}, True),
        ({"name": "[someName]"}, {"name": "key", "header": "[someName]"}, True),
        ({"name": "b"}, {"name": "key", "header": "[someName]"}, False),
        ({"name": "", "file": "<eval 3f2a>"}, {"name": "eval", "file": "", "header": None}, True),
        ({"name": "b", "file": "<eval 3f2a>"}, {"file": "", "header": None}, False),
    ],
)
def test_identity(ours, v8s, same):
    assert same_function(frame("a")._replace(**ours), site("a")._replace(**v8s)) is same


def test_a_mismatch_is_printed_with_its_tier(capsys):
    result = scored([A, frame("x", detail="maglev"), C, D, STOP])
    print_mismatches(result, list(Verdict)[1:], 1)
    (row,) = [line for line in capsys.readouterr().out.splitlines() if line.startswith("!")]
    assert row.split()[2:] == ["b@98:1", "app.js:99", "x@120:11", "app.js:121", "maglev"]


LOOPING = """\
function outer() {
  for (;;) [0].forEach(inner);
}
function inner() {
  for (let i = 0; i < 1e5; i++);
}
function deep(levels) {
  if (levels) deep(levels - 1);
  else outer();
}
deep(299);
"""


@pytest.mark.parametrize("major", machine.NODE_MAJORS)
def test_the_probe_reports_whole_stacks(major, tmp_path):
    (tmp_path / "app.js").write_text(LOOPING)
    probe = stops.plan(tmp_path, 20, seed=1, spin_ms=0.1)
    run_plainly(machine.node(major), *probe, tmp_path / "app.js", cwd=tmp_path)
    stacks = stops.read(tmp_path)
    assert len(stacks) == 20
    own = [(each.header, each.line) for each in [*stacks.values()][-1] if "app.js" in each.file]
    assert own[1:301] == [("function deep", 8)] * 299 + [("function deep", 9)]
    assert [header for header, _ in own[301:]] in (
        ["function outer"],
        ["function outer", "function inner"],
    )
