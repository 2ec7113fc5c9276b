"""The public calls, read by perf."""

import sys

from tests.support import injecting
from tests.support.recording import line_of, record, run_plainly
from tests.support.stock_perf import jit_stacks


def test_one_call_gives_perf_names_lines_and_whole_stacks(folder):
    injecting.record(folder, sys.executable, "nested.py", "0.5", "perf")
    injecting.inject(folder)
    stacks = [stack for stack in injecting.stacks(folder) if stack[0] == "middle"]
    assert len(stacks) > 200
    assert {stack[1] for stack in stacks} == {"outer"}
    assert injecting.whole_share(stacks) >= 0.99
    # Not perf report, which would look up lines in all of LLVM before it filters.
    script = ("script", "-i", "jit.data", "-G", "-S", "middle", "-F", "ip,sym,srcline")
    lines = injecting.perf(folder, *script).stdout
    assert f"nested.py:{line_of(folder / 'nested.py', 'the work')}" in lines


def test_stock_perf_names_plain_llvmlite(folder):
    leaves = {stack[0] for stack in jit_stacks(folder, sys.executable, "plain_llvmlite.py", "perf")}
    assert leaves >= {"first_loop", "second_loop", "bare_loop"}


def test_the_call_is_harmless_under_record(folder):
    recording = record(folder, sys.executable, "nested.py", "0.2", "perf")
    assert recording.through("inner")
    assert not list(folder.glob("jit-*"))


def test_a_folder_that_cannot_be_written_is_refused_at_once(folder):
    program = "from truestack.emit import profile_llvmlite; profile_llvmlite('absent')"
    assert "cannot write" in run_plainly(sys.executable, "-c", program, cwd=folder).stderr
