"""The rules by which V8's own ticks become stacks."""

import re
import subprocess

import pytest

from tests.support import machine
from tests.support.replays import paths, stacks
from truestack.pipeline.importing.from_v8_log import import_v8_log

CODE = """v8-version,12,4,254,21,0
profiler,begin,1000
code-creation,Builtin,2,1,0x1000,100,FunctionPrototypeCall
code-creation,Builtin,2,1,0x1100,100,LoadIC
code-creation,Callback,-2,1,0x1200,1,readFile
code-creation,JS,12,2,0x2000,100,main /a.js:1:1,0xa0,*
code-creation,JS,12,2,0x3000,100,start /a.js:2:1,0xb0,*
code-creation,JS,12,2,0x4000,100,bar /a.js:3:1,0xc0,*
"""


def imported(*lines):
    return import_v8_log([(CODE + "\n".join(lines)).encode()])


@pytest.mark.parametrize("megabytes", [128, 512])
def test_builtins_are_named_in_their_copy_at_the_end_of_the_code_range(megabytes):
    copy = 0x7F0000000000 + (megabytes << 20) - (256 << 10)
    ticks = [f"tick,{copy + offset:#x},9,0,0x0,0,0x2010" for offset in (0x110, 0x9000)]
    profile = imported("new,CodeRange,0x7f0000000000,0", *ticks, "")
    assert set(paths(profile)) == {"main LoadIC", "main (unresolved function)"}


@pytest.mark.parametrize(
    ("tick", "path"),
    [
        ("0x4010,9,0,0x0,0,0x3010,0x2010", "main start bar"),
        ("0x1200,9,1,0x1200,6,0x3010", "start readFile"),
        ("0x9999,9,1,0x1200,6,0x3010", "start readFile"),
        ("0x1110,9,0,0x3010,0,0x2010", "main start LoadIC"),
        ("0x1110,9,0,0x2010,0,0x2010", "main LoadIC"),
        ("0x1010,9,0,0x3010,0,0x2010", "main start FunctionPrototypeCall"),
        ("0x1010,9,0,0x0,0,0x2010", "main (unresolved function) FunctionPrototypeCall"),
        ("0x9999,9,0,0x0,1", "(garbage collector)"),
        ("0x9999,9,0,0x0,1,0x2010", "main (garbage collector)"),
        ("0x9999,9,0,0x0,8", "(idle)"),
        ("0x9999,9,0,0x0,5", "(program)"),
        ("0x4010,9,0,0x0,0,0x7777,0x2010", "main (unresolved function) bar"),
        ("0x4010,9,0,0x0,0,-1000,-1000", "main start bar"),
    ],
)
def test_a_tick(tick, path):
    assert paths(imported(f"tick,{tick}\n")) == [path]


def test_a_stub_whose_caller_may_be_missing_says_so():
    ((_, stub),) = stacks(imported("tick,0x1110,9,0,0x0,0,0x2010\n"))
    assert "skips its caller" in stub.unsure


def test_moves_and_deletions_take_effect_in_order():
    profile = imported(
        "tick,0x4010,1,0,0x0,0,0x2010",
        "code-move,0x4000,0x5000",
        "tick,0x4010,2,0,0x0,0,0x2010",
        "tick,0x5010,3,0,0x0,0,0x2010",
        "code-delete,0x5000",
        "tick,0x5010,4,0,0x0,0,0x2010\n",
    )
    assert [path.endswith("bar") for path in paths(profile)] == [True, False, True, False]


def test_an_inlined_function_is_found_after_it_moved():
    profile = imported(
        "sfi-move,0xc0,0xd0",
        "code-creation,JS,12,3,0x6000,100,start /a.js:2:1,0xb0,*",
        "code-source-info,0x6000,1,0,9,C0O5I0,F0O7,S0xd0",
        "tick,0x6010,4,0,0x0,0,0x2010\n",
    )
    assert paths(profile) == ["main start bar"]


def test_a_cut_log_with_a_move_of_unknown_code_keeps_its_whole_ticks():
    whole = "tick,0x4010,1,0,0x0,0,0x2010"
    profile = imported(
        whole, "code-move,0x8000,0x9000", "code-move,0x8100,0x9100", whole, whole[:-2]
    )
    assert len(profile.samples) == 2
    assert sum("cut short" in warning for warning in profile.run.warnings) == 1
    assert sum("move of unknown code (2)" in warning for warning in profile.run.warnings) == 1


@pytest.mark.parametrize("major", machine.NODE_MAJORS)
def test_totals_equal_those_of_v8s_own_processor(tmp_path, major):
    node = machine.node(major)
    program = """
        function work(n) { return JSON.parse(JSON.stringify([...Array(n).keys()])).sort().length; }
        for (const start = process.cpuUsage(); process.cpuUsage(start).user < 3e5; ) work(500);
    """
    subprocess.run([node, "--prof", "-e", program], cwd=tmp_path, check=True)
    (log,) = tmp_path.glob("*.log")
    command = [node, "--prof-process", "--nm=true", log]
    theirs = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    ticks, unaccounted = map(int, re.search(r"\((\d+) ticks, (\d+) unaccounted", theirs).groups())
    ours = paths(import_v8_log([log.read_bytes()]))
    assert len(ours) == ticks
    assert sum(path.endswith("(unresolved function)") for path in ours) <= unaccounted
    assert any("work" in path.split() for path in ours)
