"""Where V8's code is taken to have its frame without being disassembled, it must have it."""

import subprocess

import capstone
import pytest

from tests.support import machine
from truestack.arch import X86_64, host
from truestack.formats.jitdump import Load
from truestack.formats.jitdump_reader import JitdumpReader
from truestack.runtimes.v8.code import JsCode, Surroundings
from truestack.runtimes.v8.labels import labelled_code
from truestack.unwind.frame_flow import FlowRules

PROGRAM = """
    function add(a, b) { return a < 0 ? [a] : a + b; }
    function sum(n) { let s = 0; for (let i = 0; i < n; i++) s = add(s % 99, i); return s; }
    for (let i = 0; i < 30000; i++) sum(300, "surplus");
"""


@pytest.mark.skipif(host() is not X86_64, reason="the shortcut is for x86-64")
@pytest.mark.parametrize("major", machine.NODE_MAJORS)
def test_each_instruction_gets_the_base_that_the_full_analysis_gives(tmp_path, major):
    flags = ("--perf-prof", "--no-concurrent-recompilation")
    subprocess.run([machine.node(major), *flags, "-e", PROGRAM], cwd=tmp_path, check=True)
    (dump,) = tmp_path.glob("jit-*.dump")
    decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    seen = set()
    for load in JitdumpReader().feed(dump.read_bytes()):
        if not isinstance(load, Load):
            continue
        around = Surroundings(X86_64, None, lambda _, load=load: load.code, set())
        if isinstance(code := labelled_code(around, 0, load.size, load.name), JsCode):
            flow = FlowRules(X86_64, load.code, keeps_frame_pointer=True)
            for offset, *_ in decoder.disasm_lite(load.code, 0):
                framed = flow.state_at(offset).fp is not None
                assert (code.step(offset, True).rule.cfa_register == X86_64.fp) == framed
                seen.add((code.tier, framed))
    assert {("turbofan", True), ("turbofan", False)} <= seen
