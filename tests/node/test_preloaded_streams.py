"""The preloaded library rewrites V8's log and jitdump. What V8 writes by itself is the oracle."""

import os
import re
from collections import Counter

import pytest

from tests.support import machine
from tests.support.machine import NODE_MAJORS
from tests.support.recording import NODE_PROGRAMS, run_plainly
from truestack.formats.jitdump import Load
from truestack.formats.jitdump_reader import JitdumpReader
from truestack.runtimes.launch import Launch
from truestack.runtimes.v8.journal import Flag, JournalReader, Text

PROGRAM = NODE_PROGRAMS / "script_texts.js"
READS_HEAP = Flag("--no-log-source-code", is_set=True)


def run_in(folder, major, *arguments, status=0, **more):
    """Leaves our files in a new folder, and gives the entries of the journal."""
    folder.mkdir()
    node = machine.node(major)
    env = Launch(folder).environment(node, os.environ | more, pytest.fail)
    result = run_plainly(node, *arguments, env=env, cwd=folder)
    assert (result.returncode, result.stderr) == (status, "")
    (journal,) = folder.glob("*:truestack-v8-journal")
    return list(JournalReader().feed(journal.read_bytes()))


def scripts(logs):
    return Counter(
        line for log in logs for line in re.findall(rb"(?m)^script-source,\d+,(.*)", log)
    )


def logs_in(entries):
    texts = [entry for entry in entries if isinstance(entry, Text)]
    numbers = {text.log for text in texts}
    return [b"".join(text.text for text in texts if text.log == number) for number in numbers]


@pytest.mark.parametrize("coverage", [False, True], ids=["plain", "coverage"])
@pytest.mark.parametrize("major", NODE_MAJORS)
def test_every_script_is_logged_as_v8_would(major, coverage, tmp_path):
    more = {"NODE_V8_COVERAGE": str(tmp_path / "coverage")} if coverage else {}
    # A log that the user names is left to V8.
    assert READS_HEAP not in run_in(tmp_path / "by_v8", major, "--logfile=own.log", PROGRAM, **more)
    entries = run_in(tmp_path / "ours", major, PROGRAM, **more)
    assert READS_HEAP in entries
    ours = scripts(logs_in(entries))
    expected = scripts(log.read_bytes() for log in (tmp_path / "by_v8").glob("*own.log"))
    assert sum(rb"\u4e2d.js," in line for line in expected) >= 5
    assert [line[:200] for line in (ours - expected) + (expected - ours)] == []


def test_no_heap_is_read_on_a_version_that_is_not_tested(tmp_path):
    entries = run_in(tmp_path / "ours", 25, PROGRAM)
    assert READS_HEAP not in entries
    assert sum(rb"\u4e2d.js," in line for line in scripts(logs_in(entries))) >= 5


@pytest.mark.parametrize("major", NODE_MAJORS)
def test_the_jitdump_holds_whole_loads_and_nothing_else(major, tmp_path):
    run_in(tmp_path / "ours", major, PROGRAM)
    (dump,) = (tmp_path / "ours").glob("*:jit-*.dump")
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
    run_in(tmp_path / "ours", major, "--allow-natives-syntax", "-e", program, status=-9)
    (dump,) = (tmp_path / "ours").glob("*:jit-*.dump")
    names = [load.name for load in JitdumpReader().feed(dump.read_bytes())]
    assert any(re.match(r"JS:\*'?last ", name) for name in names), names[-3:]
