"""The preloaded library rewrites V8's log and jitdump. What V8 writes by itself is the oracle."""

import re
from collections import Counter

import pytest

from tests.support import machine
from tests.support.machine import NODE_MAJORS
from tests.support.recording import NODE_PROGRAMS, run_plainly
from truestack.formats.jitdump import Load
from truestack.formats.jitdump_reader import JitdumpReader
from truestack.pipeline.record import prepared_environment

PROGRAM = NODE_PROGRAMS / "script_texts.js"
OUR_FLAG = "--no-log-source-code"


def run_in(folder, major, *, by_v8=False, **more):
    folder.mkdir()
    env = prepared_environment(folder, precise=False) | more
    if by_v8:
        lines = env["TRUESTACK_V8_FLAGS"].split("\n")
        env["TRUESTACK_V8_FLAGS"] = "\n".join(line for line in lines if OUR_FLAG not in line)
    result = run_plainly(machine.node(major), PROGRAM, env=env)
    assert (result.returncode, result.stderr) == (0, "")
    (report,) = folder.glob("*/truestack-v8-flags")
    return OUR_FLAG in report.read_text()


def scripts(folder):
    text = b"".join(log.read_bytes() for log in folder.glob("*/*.log"))
    return Counter(re.findall(rb"^script-source,\d+,(.*)", text, re.MULTILINE))


@pytest.mark.parametrize("coverage", [False, True], ids=["plain", "coverage"])
@pytest.mark.parametrize("major", NODE_MAJORS)
def test_every_script_is_logged_as_v8_would(major, coverage, tmp_path):
    more = {"NODE_V8_COVERAGE": str(tmp_path / "coverage")} if coverage else {}
    assert not run_in(tmp_path / "by_v8", major, by_v8=True, **more)
    if not run_in(tmp_path / "ours", major, **more):
        pytest.skip("this V8 is left to log its scripts itself")
    ours, expected = scripts(tmp_path / "ours"), scripts(tmp_path / "by_v8")
    assert sum(rb"\u4e2d.js," in line for line in expected) >= 5
    assert [line[:200] for line in (ours - expected) + (expected - ours)] == []


@pytest.mark.parametrize("major", NODE_MAJORS)
def test_the_jitdump_holds_whole_loads_and_nothing_else(major, tmp_path):
    run_in(tmp_path / "ours", major)
    (dump,) = (tmp_path / "ours").glob("*/jit-*.dump")
    reader = JitdumpReader()
    records = reader.feed(dump.read_bytes()) + reader.finish()
    assert (reader.damage, {type(record) for record in records}) == ([], {Load})
    first = records[0].code_index
    assert [record.code_index for record in records] == list(range(first, first + len(records)))


@pytest.mark.parametrize("major", NODE_MAJORS)
def test_a_kill_loses_no_optimized_code_from_the_jitdump(major, tmp_path):
    program = """
        function last(n) { return n + 1; }
        const kill = process._kill;
        %PrepareFunctionForOptimization(last); last(1); %OptimizeFunctionOnNextCall(last); last(2);
        kill(process.pid, 9);"""
    env = prepared_environment(tmp_path, precise=False)
    result = run_plainly(machine.node(major), "--allow-natives-syntax", "-e", program, env=env)
    assert result.returncode == -9
    (dump,) = tmp_path.glob("*/jit-*.dump")
    names = [load.name for load in JitdumpReader().feed(dump.read_bytes())]
    assert any(re.match(r"JS:\*'?last ", name) for name in names), names[-3:]
