"""Node's builtins, many of which are written by hand, must each have a way to their caller."""

import platform
import subprocess
from collections import Counter

import pytest

from tests.support import machine
from truestack.arch import X86_64
from truestack.runtimes.v8.builtin_frames import BuiltinFrames
from truestack.tools.dump_file import DumpFile
from truestack.unwind.flow.analyser import FrameFacts, explore
from truestack.unwind.flow.decoder import disassemble
from truestack.unwind.flow.states import Control, entry_state

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it reads x86-64 code")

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


def test_the_busiest_builtins_keep_their_caller(builtins):
    outcomes = Counter()
    for name in BUSIEST:
        code = builtins[name]
        frames = BuiltinFrames(X86_64, name, code)
        reached, _ = explore(X86_64, code, {0: FrameFacts(X86_64, entry_state(X86_64))})
        for start, instruction in reached.items():
            if instruction.control not in (Control.PADDING, Control.TRAP):
                step = frames.step(start, True)
                outcomes[name if step.skips_caller or step.guessed else "found"] += 1
    assert outcomes.pop("found") > 2000
    # The load and the store of the loop that moves arguments, where the first round differs.
    assert outcomes == {"CallFunction_ReceiverIsAny": 2}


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
