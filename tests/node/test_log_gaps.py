"""Places where V8's log gives a wrong name or no position, or its dump comes late."""

import platform
import time

import pytest

from tests.support.machine import NODE_MAJORS, node
from tests.support.recording import NODE_PROGRAMS, assert_share, record
from truestack.capture.process_files import ProcessFiles
from truestack.pipeline import record as pipeline

PROGRAM = NODE_PROGRAMS / "log_gaps.js"


@pytest.mark.parametrize("major", NODE_MAJORS)
def test_initializers_and_computed_keys_have_their_own_names(major, tmp_path):
    run = record(tmp_path, node(major), "--max-opt=1", PROGRAM)
    initializer = "<members_initializer>" if major == 22 else "<instance_members_initializer>"
    for path in (["Shape", initializer, "forField"], ["measure", "[Symbol.toPrimitive]", "forKey"]):
        stacks = [stack for stack in run.through(path[-1]) if stack.script_names[-1] == "spin"]
        assert_share(stacks, lambda stack, path=path: stack.script_names[-4:-1] == path, 0.95)


def test_a_collection_in_maglev_code_is_under_the_function_that_allocated(tmp_path):
    run = record(tmp_path, node(26), "--max-opt=2", "--max-semi-space-size=1", PROGRAM, "allocate")
    stacks = [stack for stack in run.through("(garbage collector)") if "allocate" in stack.names]
    assert_share(stacks, lambda stack: stack.script_names[-2:] == ["allocate", "make"], 0.9)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="found on x86-64 only")
def test_a_write_barrier_in_turbofan_code_is_under_the_function_that_stored(tmp_path):
    flags = ["--expose-gc", "--no-concurrent-recompilation"]
    run = record(tmp_path, node(22), *flags, PROGRAM, "fill")
    stacks = [stack for stack in run.through("fill") if stack.names[-1].startswith("RecordWrite")]
    assert_share(stacks, lambda stack: stack.script_names[-2:] == ["fill", "store"], 0.9)


def test_code_that_reaches_the_dump_only_at_exit_keeps_its_caller(tmp_path, monkeypatch):
    """The recorder reads the dump, the program exits, and only then are its samples walked."""

    def late_walk(files, address, size):
        while files.is_alive:
            time.sleep(0.05)
        return b""

    monkeypatch.setattr(ProcessFiles, "read_memory", late_walk)
    profile = pipeline.record([str(node(20)), "--max-opt=1", str(PROGRAM), "calls"])
    assert [frame for frame in profile.frames if frame.tier == "sparkplug"]
    assert not [frame for frame in profile.frames if frame.tier == "sparkplug" and frame.unsure]
