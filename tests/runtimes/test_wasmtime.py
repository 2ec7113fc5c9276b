"""WebAssembly functions, under wasmtime's Python package."""

import sys

import pytest

from tests.support.recording import assert_share, record
from tests.support.runtimes import PROGRAMS, RATE, assert_path, is_sure, of_kind, perf_map_of

pytest.importorskip("wasmtime")

RUN = (sys.executable, PROGRAMS / "run_wasm.py")
WASM = ["wasm"]


def test_it_is_switched_on_and_leaves_nothing(tmp_path, sampler):
    recording = record(tmp_path, *RUN, options=sampler)
    # Most of leaf is its prologue and epilogue.
    assert_path(recording, WASM, "outer", "middle", "leaf", at_least=1)
    assert_path(recording, WASM, "calls_host")
    assert recording.report["complete"] >= 0.98
    assert [path.name for path in tmp_path.iterdir()] == [recording.path.name]


def test_a_jitdump_that_the_program_asks_for_is_used_and_left(tmp_path):
    recording = record(tmp_path, *RUN, "jitdump", options=RATE)
    assert_path(recording, WASM, "outer", "middle", "leaf", at_least=1)
    assert list(tmp_path.glob("jit-*.dump"))


def test_so_is_a_perf_map(tmp_path):
    recording = record(tmp_path, *RUN, "perfmap", options=RATE)
    stacks = recording.through("leaf")
    perf_map_of(stacks[0].pid).unlink()
    path = ["outer", "middle", "leaf"]
    assert_share(stacks, lambda stack: of_kind(stack, "wasm") == path or not is_sure(stack), 1)
    assert recording.report["complete"] >= 0.98


def test_with_the_profiler_off_the_warning_says_what_to_add(tmp_path):
    recording = record(tmp_path, *RUN, "none", options=RATE)
    assert recording.warnings("--profile=jitdump")
    assert recording.report["complete"] >= 0.98
