"""Following only the edges of V8's code must give the frames that following all of it gives."""

import subprocess

import capstone
import pytest

from tests.support import machine
from truestack.arch import X86_64, host
from truestack.formats.jitdump import Load
from truestack.formats.jitdump_reader import JitdumpReader
from truestack.runtimes.v8.code import JsCode, ProcessContext
from truestack.runtimes.v8.labels import labelled_code
from truestack.unwind.frame_flow import FlowRules

PROGRAM = """
    function add(a, b) { return a < 0 ? [a] : a + b; }
    function sum(n) { let s = 0; for (let i = 0; i < n; i++) s = add(s % 99, i); return s; }
    for (let i = 0; i < 30000; i++) sum(300, "surplus");
"""


@pytest.mark.skipif(host() is not X86_64, reason="it reads x86-64 code")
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
        around = ProcessContext(X86_64, None, lambda _, load=load: load.code, set())
        if isinstance(code := labelled_code(around, 0, load.size, load.name), JsCode):
            # A builtin builds the frame of baseline code, which the code itself does not show.
            flow = FlowRules(X86_64, load.code, keeps_frame_pointer=code.tier == "sparkplug")
            for offset, *_ in decoder.disasm_lite(load.code, 0):
                if (state := flow.state_at(offset)) is None or state.inferred or state.lost:
                    continue
                framed = state.fp is not None
                assert (code.step(offset, True).rule.cfa_register == X86_64.fp) == framed
                seen.add((code.tier, framed))
    assert {("turbofan", True), ("turbofan", False)} <= seen
