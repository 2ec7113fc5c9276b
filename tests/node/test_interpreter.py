"""Interpreted frames, while garbage collections move their bytecode."""

import pytest

from tests.support.machine import NODE_MAJORS
from tests.support.recording import (
    NODE_PROGRAMS,
    assert_share,
    line_of,
    place,
    record,
    runtime_command,
    total,
)

SCRIPT = NODE_PROGRAMS / "interpreted.js"


@pytest.fixture(scope="module", params=[*NODE_MAJORS, "deno"])
def recording(request, tmp_path_factory):
    command = runtime_command(request.param, "--max-opt=0", "--expose-gc", "--stress-compaction")
    return record(tmp_path_factory.mktemp("interpreted"), *command, SCRIPT)


def test_each_frame_is_named_once_and_stands_at_its_call(recording):
    *_, top_level, scene, a, b = recording.true_stack("interpreted")

    def exact(stack):
        own = stack.script[-4:]
        return (
            [place(frame)[1:] for frame in own[:-1]] == [top_level[1:], scene[1:], a[1:]]
            and place(own[-1])[:2] == b[:2]
            and {frame["tier"] for frame in own} == {"interpreter"}
        )

    # The probe at the end of each scene runs under `b` too.
    stacks = [stack for stack in recording.through("a") if "ask" not in stack.names]
    assert_share(stacks, exact, 0.97)


def test_no_frame_is_lost_after_a_move(recording):
    dividing = [stack for stack in recording.stacks if stack.names[-1].startswith("ModSmi")]
    assert_share(dividing, lambda stack: stack.script_names[-2:] == ["a", "b"], 0.95)


def test_each_bytecode_of_a_loop_is_on_its_own_line(recording):
    def running(*handlers):
        return [stack for stack in recording.through("b") if stack.names[-1].startswith(handlers)]

    def line(stack):
        return stack.frame("b")["line"]

    head = line_of(SCRIPT, "for (let i")
    body = {line_of(SCRIPT, f"{name} = ({name}") for name in ("first", "second", "third")}
    arithmetic = running("MulSmi", "ModSmi")
    assert_share(running("Inc", "TestLessThan", "JumpLoop"), lambda each: line(each) == head, 0.95)
    assert_share(arithmetic, lambda each: line(each) in body, 0.95)
    # Arithmetic alone, since in some runs the CPU stalls on a load in one of the statements.
    for number in body:
        on_line = total(stack for stack in arithmetic if line(stack) == number)
        assert on_line / total(arithmetic) > 0.15, number


@pytest.mark.parametrize("major", NODE_MAJORS)
def test_frames_keep_their_names_after_an_asm_js_module(major, tmp_path):
    command = runtime_command(major, "--max-opt=0")
    recording = record(tmp_path, *command, NODE_PROGRAMS / "asm_module.js")
    assert_share(recording.through("afterwards"), lambda stack: stack.end == "root", 0.9)
