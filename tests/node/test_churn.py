"""A program that keeps compiling: files follow its live code, and that code keeps its names."""

import re
import subprocess
import sys

import pytest

from tests.support.machine import node
from tests.support.recording import NODE_PROGRAMS, Recording, record, truestack

PROGRAM = ["--expose-gc", NODE_PROGRAMS / "churn.js", "12000"]

pytestmark = [pytest.mark.exhaustive, pytest.mark.parametrize("major", [20, 24])]


def assert_veteran_has_lines(run):
    frames = [stack.frame("veteran") for stack in run.through("veteran")]
    assert 5 in {frame["line"] for frame in frames}
    assert all(frame["file"].startswith("<eval ") for frame in frames)
    assert not run.warnings("log")


def test_the_journal_is_freed_and_a_forgotten_script_is_repeated(major, tmp_path):
    run = record(tmp_path, node(major), *PROGRAM)
    size, allocated = map(int, re.search(r"journal (\d+) (\d+)", run.result.stderr).groups())
    assert allocated <= size / 2
    assert_veteran_has_lines(run)


def test_attaching_finds_what_is_alive_and_leaves_the_files_whole(major, tmp_path):
    command = [sys.executable, "-m", "truestack", "run", "--", node(major), *PROGRAM, "forever"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr.readline().startswith("journal")
            for name in ("first", "second"):
                path = tmp_path / f"{name}.truestack"
                truestack("record", "-o", path, "-d", "1", "-p", str(server.pid))
                assert_veteran_has_lines(Recording(path))
        finally:
            server.kill()
