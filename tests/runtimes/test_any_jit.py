"""A C program that writes a jitdump or a perf map, and that no runtime of ours knows."""

import os
import subprocess

import pytest

from tests.support import machine
from tests.support.capturing import require_sampler
from tests.support.recording import assert_share, record, total
from tests.support.runtimes import PROGRAMS, is_sure, perf_map_of, record_unprivileged


@pytest.fixture(scope="module")
def jit(tmp_path_factory):
    if os.uname().machine != "x86_64":
        pytest.skip("the program generates x86-64 code")
    path = tmp_path_factory.mktemp("jit") / "tiny_jit"
    options = ["-O1", "-fno-inline", "-fomit-frame-pointer", "-o", path]
    subprocess.run([machine.program("cc"), *options, PROGRAMS / "tiny_jit.c"], check=True)
    return path


def runs(stack, name):
    return stack.names[stack.names.index("run") + 1] == name


def in_jit(recording, name):
    stacks = recording.through(f"run_{name}")
    return [stack for stack in stacks if any(frame["kind"] == "jit" for frame in stack.frames)]


def test_a_buffered_dump_names_reused_addresses_and_both_sides_of_a_fork(tmp_path, jit, sampler):
    recording = record(tmp_path, jit, "dump", "first", "second", "forking", options=sampler)
    for name in ("first", "second", "inherited", "childs_own", "parents_own"):
        stacks = in_jit(recording, name)
        assert_share(stacks, lambda stack, name=name: is_sure(stack) and runs(stack, name), 1)
    assert_share(recording.through("helper"), lambda stack: "main" in stack.names, 1)
    assert recording.report["complete"] >= 0.98
    assert recording.report["warnings"] == []
    assert [path.name for path in tmp_path.iterdir()] == [recording.path.name]


def test_a_dump_of_any_name_is_known_by_its_content(tmp_path, jit):
    """It is still empty when it is mapped."""
    env = os.environ | {"DUMP_PATH": str(tmp_path / "compiled.bin")}
    recording = record(tmp_path, jit, "dump", "first", options=("-F", 999), env=env)
    assert_share(in_jit(recording, "first"), lambda stack: stack.names.count("first") == 1, 1)
    assert recording.report["warnings"] == []


def test_a_perf_map_gives_whole_stacks_and_owns_up_to_a_reused_address(tmp_path, jit, sampler):
    # A line dates from the read before the one that finds it.
    scenes = ("first", "until-read", "second")
    recording = record(tmp_path, jit, "map", *scenes, options=sampler)
    perf_map_of(recording.result.stdout.strip()).unlink()  # the program's own, so still there
    for name in ("first", "second"):
        stacks = in_jit(recording, name)
        assert_share(stacks, lambda stack, name=name: runs(stack, name) or not is_sure(stack), 1)
        assert_share(stacks, lambda stack, name=name: runs(stack, name), 0.4)
    assert recording.report["complete"] >= 0.98


def test_ptrace_does_not_blame_system_calls_for_the_code_between_them(tmp_path, jit):
    shares = []
    for sampler in ("perf", "ptrace"):
        require_sampler(sampler)
        options = ["--sampler", sampler, "-F", 499]
        scenes = ("clock-watching", "first", "again", "again")
        stacks = record(tmp_path, jit, "dump", *scenes, options=options).stacks
        in_clock = [stack for stack in stacks if "clock_gettime" in " ".join(stack.names)]
        shares.append(total(in_clock) / total(stacks))
    assert shares[1] == pytest.approx(shares[0], abs=0.3)


def test_an_ordinary_user_gets_the_same(anyones_folder, jit):
    recording = record_unprivileged(anyones_folder, jit, "dump", "first")
    assert_share(in_jit(recording, "first"), lambda s: is_sure(s) and runs(s, "first"), 1)
