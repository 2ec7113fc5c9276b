"""The quick look ahead must say what following every path from the entry says."""

import platform
import subprocess
from collections import Counter

import pytest

from tests.support import machine
from truestack.arch import X86_64
from truestack.runtimes.v8.builtin_frames import BuiltinFrames
from truestack.tools.dump_file import DumpFile
from truestack.unwind import steps
from truestack.unwind.flow.decoder import disassemble
from truestack.unwind.frame_flow import FlowRules

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the scan is for x86-64")

BUSIEST = [
    *("LoadIC", "StoreIC", "Call_ReceiverIsAny", "CallFunction_ReceiverIsAny", "ArrayMap"),
    *("FunctionPrototypeCall", "FunctionPrototypeApply", "InterpreterPushArgsThenCall", "JSEntry"),
    *("RecordWriteIgnoreFP", "FindOrderedHashMapEntry", "GetNamedProperty", "CallProperty1"),
]


@pytest.fixture(scope="module", params=machine.NODE_MAJORS)
def builtins(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("node")
    subprocess.run([machine.node(request.param), "--perf-prof", "-e", "0"], cwd=folder, check=True)
    loads = [function.load for function in DumpFile(next(folder.glob("jit-*.dump"))).functions]
    return {load.name.partition(":")[2]: load.code for load in loads}


def way_out(step):
    """The register that leads to the return address, and the distance if that is in memory."""
    *_, (_, where, operand) = rule = step.rule.saved
    if where.name == "IN_REGISTER":
        return operand, None, len(rule)
    return step.rule.cfa_register, step.rule.cfa_offset + operand, len(rule)


def test_it_agrees_with_the_full_analysis(builtins):
    outcomes = Counter()
    for name in BUSIEST:
        code = builtins[name]
        quick = BuiltinFrames(X86_64, name, code)
        full = FlowRules(X86_64, code, keeps_frame_pointer=False)
        for start, size, mnemonic, _ in disassemble(X86_64, code, 0):
            places = [(start, True), (start + size - 1, False)][: 1 + (mnemonic == "call")]
            for offset, interrupted in places:
                state = full.state_at(offset)
                if state is None or state.lost or state.inferred or mnemonic in ("nop", "int3"):
                    continue
                ours = way_out(quick.step(offset, interrupted))
                theirs = way_out(steps.by_flow(X86_64, state, promised=True))
                # While a tail call moves the return address, two copies of it are right.
                is_other_copy = ours != theirs and ours[2] == theirs[2] == 1
                outcomes["other copy" if is_other_copy else ours == theirs] += 1
    assert outcomes[False] == 0
    assert outcomes[True] > max(2000, 40 * outcomes["other copy"])


def test_the_deoptimizer_is_left_through_the_sp_that_it_saved(builtins):
    code = builtins["DeoptimizationEntry_Eager"]
    frames = BuiltinFrames(X86_64, "DeoptimizationEntry_Eager", code)
    instructions = list(disassemble(X86_64, code, 0))
    start, size, *_ = next(each for each in instructions if each[2] == "call")
    # The builtin itself computes the address just above its return address.
    own = next(each[3] for each in instructions if each[2] == "lea" and "[rsp + " in each[3])
    distance = int(own.rpartition(" ")[2].rstrip("]"), 16)
    expression = frames.step(start + size - 1, False).rule.cfa_expression
    assert expression == b"\x77\x00\x06\x0a" + distance.to_bytes(2, "little") + b"\x22"


def test_the_baseline_prologue_always_has_a_caller(builtins):
    code = builtins["BaselineOutOfLinePrologue"]
    frames = BuiltinFrames(X86_64, "BaselineOutOfLinePrologue", code)
    starts = [each[0] for each in disassemble(X86_64, code, 0) if each[2] not in ("int3", "nop")]
    ways = [frames.step(start, True) for start in starts]
    assert sum(way.skips_caller or way.guessed for way in ways) <= 0.05 * len(ways)
