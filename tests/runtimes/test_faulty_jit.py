"""A JIT whose files stop short, hold no code or list basic blocks, recorded as it runs."""

import os
import subprocess
import sys

import pytest

from tests.support import machine
from tests.support.recording import assert_share, record
from tests.support.runtimes import PROGRAMS, RATE, attach, is_sure, perf_map_of

pytestmark = pytest.mark.skipif(os.uname().machine != "x86_64", reason="the code is x86-64's")


@pytest.fixture(scope="module")
def jit(tmp_path_factory):
    path = tmp_path_factory.mktemp("jit") / "faulty_jit"
    options = ["-O1", "-fno-inline", "-fno-toplevel-reorder", "-o", path]
    options += ["-no-pie", "-Wl,-z,separate-code,-z,max-page-size=0x200000"]
    subprocess.run([machine.program("cc"), *options, PROGRAMS / "faulty_jit.c"], check=True)
    return path


@pytest.fixture
def recorded(tmp_path, jit):
    def run(*steps, options=RATE):
        recording = record(tmp_path, jit, *steps, options=options)
        perf_map_of(recording.result.stdout.split()[0]).unlink(missing_ok=True)
        return recording

    return run


def in_jit(recording, name):
    return [
        s for s in recording.through(f"run_{name}") if any(f["kind"] == "jit" for f in s.frames)
    ]


def jit_frame(stack):
    (frame,) = (frame for frame in stack.frames if frame["kind"] == "jit")
    return frame


def is_true(stack, name):
    """Whole, and with no frame invented or skipped on the way to that JIT function."""
    return (
        stack.end == "root"
        and stack.below(f"run_{name}")[:2] == [stack.frame("run"), jit_frame(stack)]
        and jit_frame(stack)["name"] == name
    )


def attached(folder, jit, *steps):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([jit, *steps, "wait"], cwd=folder, **pipes) as process:
        assert [process.stdout.readline() for _ in range(2)][1] == b"waiting\n"
        recording = attach(folder, process.pid)
    perf_map_of(process.pid).unlink(missing_ok=True)
    return recording


def test_a_dump_that_is_torn_doubts_its_names_from_then_on(recorded):
    recording = recorded("dump", "first", "tear", "second")
    assert_share(in_jit(recording, "first"), lambda s: is_sure(s) and is_true(s, "first"), 1)
    assert_share(
        in_jit(recording, "second"), lambda s: "middle of a record" in jit_frame(s)["unsure"], 1
    )
    assert recording.warnings("ends in the middle of a record")


@pytest.mark.parametrize("source", ["dump", "map"])
def test_a_file_that_cannot_grow_doubts_its_names_and_says_why(tmp_path, jit, source):
    recording = attached(tmp_path, jit, source, "first", "limit", "second")
    assert recording.warnings("limit on file size")
    assert_share(recording.through("first"), lambda s: "ulimit -f" in jit_frame(s)["unsure"], 1)


def test_a_map_names_what_the_dump_of_the_same_process_has_lost(recorded):
    recording = recorded("dump", "map", "tear", "first")
    assert_share(in_jit(recording, "first"), lambda stack: is_true(stack, "first"), 1)


def test_a_dump_is_preferred_to_a_map_for_its_times(recorded):
    recording = recorded("dump", "map", "first", "second")
    for name in ("first", "second"):
        assert_share(in_jit(recording, name), lambda s, n=name: is_sure(s) and is_true(s, n), 1)
    assert recording.report["warnings"] == []


def test_blank_instructions_are_not_followed(recorded, sampler):
    recording = recorded("dump", "blank", "first", options=sampler)
    assert_share(in_jit(recording, "first"), lambda stack: is_true(stack, "first"), 0.98)


@pytest.mark.parametrize("source", ["dump", "map"])
def test_basic_blocks_are_not_taken_for_functions(recorded, source):
    stacks = [stack for stack in recorded(source, "blocks").stacks if "blocks" in stack.names[-1:]]
    assert_share(stacks, lambda s: "run_blocks" in s.names and is_true(s, "blocks"), 0.98)


def test_junk_in_the_frame_pointer_is_not_blamed_on_the_copy(recorded):
    stacks = recorded("junk-fp").through("[unknown]")
    assert_share(stacks, lambda s: s.end in ("no-unwind-info", "root", "no-stack"), 1)


def assert_own_text_is_known(recording):
    assert_share(recording.through("in_own_page"), lambda s: is_sure(s) and "main" in s.names, 0.98)
    assert not any("[unknown]" in stack.names for stack in recording.stacks)


def test_text_on_anonymous_memory_keeps_its_names(recorded, sampler):
    assert_own_text_is_known(recorded("remap", options=sampler))


@pytest.mark.parametrize("step", ["remap", "remap-all"])
def test_text_that_was_moved_before_we_attached_keeps_its_names(tmp_path, jit, step):
    assert_own_text_is_known(attached(tmp_path, jit, step))


def test_emitted_code_with_neither_cfi_nor_a_frame_pointer_is_unwound(tmp_path):
    source = """
import ctypes, time
from truestack.emit import Arena, Code, JitDump
# sub rsp, 24; again: dec rdi; jnz again; add rsp, 24; ret
code = Code("bare", bytes.fromhex("4883ec18 48ffcf 75fb 4883c418 c3"))
arena = Arena(JitDump())
spin = ctypes.CFUNCTYPE(None, ctypes.c_long)(arena.place(code))
end = time.process_time() + 0.2
while time.process_time() < end:
    spin(1000000)
"""
    stacks = record(tmp_path, sys.executable, "-c", source, options=RATE).through("bare")
    assert_share(stacks, lambda s: s.end == "root" and not s.frame("bare")["unsure"], 0.98)
