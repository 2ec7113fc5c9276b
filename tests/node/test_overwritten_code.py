"""Code that V8 has deoptimized, and so overwritten, before the recorder first looks at it."""

import os
import signal
import time

import pytest

from tests.support import machine
from tests.support.allocations import PROGRAMS, allocated
from tests.support.recording import line_of
from truestack.pipeline.record import Windowing, recording
from truestack.runtimes.v8.overwriting import original_instructions
from truestack.runtimes.v8.paired_dump import PairedDump

PROGRAM = PROGRAMS / "deoptimized.js"
SITES = {name: line_of(PROGRAM, f"in {name}") for name in ("wide", "narrow")}


def maglev_leaves(folder):
    """The innermost frame of each allocation that Maglev's code made itself."""
    done, captures, windows = folder / "done", [], []

    def wait_for_the_deopt(capture, _):
        captures.append(capture)
        deadline = time.monotonic() + 60
        while not done.exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        captures.append(time.monotonic_ns() - capture.started_ns)

    def stop_once_it_is_read(window):
        windows.append(window)
        if sum(each.run.wall_ns for each in windows) > captures[1]:
            captures[0].stop()

    flags = "--allow-natives-syntax", "--no-turbofan"
    with recording(
        [*map(str, (machine.node(26), *flags, PROGRAM, done))],
        allocations=True,
        duration=120,
        on_start=wait_for_the_deopt,
        windowing=Windowing(0.1, stop_once_it_is_read),
    ) as (last, _):
        os.kill(captures[0].pid, signal.SIGKILL)
    rows = [row for window in [*windows, last] for row in allocated(window) if row.has("both")]
    leaves = [row.script[-1] for row in rows if row.script[-1].tier == "maglev"]
    assert len(leaves) > 100
    return leaves


def is_true(leaf):
    return (leaf.function.name, leaf.line) in SITES.items()


def test_the_jitdump_has_its_slow_paths(tmp_path):
    leaves = maglev_leaves(tmp_path)
    assert all(is_true(leaf) and not leaf.unsure for leaf in leaves)
    wide = sum(leaf.function.name == "wide" for leaf in leaves)
    assert wide / len(leaves) == pytest.approx(5 / 6, abs=0.1)


def test_without_the_jitdump_they_are_marked(tmp_path, monkeypatch):
    monkeypatch.setattr(PairedDump, "instructions", lambda *_: None)
    assert all(is_true(leaf) or leaf.unsure for leaf in maglev_leaves(tmp_path))


def test_a_copy_that_the_overwriting_overtook_is_not_used():
    code = bytes.fromhex("554889e55657c3")
    assert original_instructions(lambda _, size: code[:size], 0, len(code)) == code
    reads = iter([code[:4] + b"\xcc" * 3, b"\xcc" * 4])
    assert original_instructions(lambda *_: next(reads), 0, len(code)) is None
