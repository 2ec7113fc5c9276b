"""The JIT that comes with the C header, through stock perf and through record."""

import itertools
import json
import os
import subprocess

import pytest

from tests.support import machine
from tests.support.c_header import EXAMPLE, build
from tests.support.command import truestack
from tests.support.stock_perf import jit_stacks, whole_share
from truestack import arch

CALLER = {"mix": "round", "round": "work"}
SOURCE = ["mix: triple swap triple inc triple swap triple", "round: [ mix", "work: [ round"]


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    return build(tmp_path_factory.mktemp("c") / "example", EXAMPLE)


@pytest.fixture(scope="module")
def recorded(example):
    command = "record", "--keep-dumps", "kept/dumps", "--", example, "1"
    return example.parent, truestack(*command, cwd=example.parent).stderr


@pytest.mark.exhaustive
def test_stock_perf_finds_the_true_callers_only_with_the_cfi(example, tmp_path_factory):
    stacks = jit_stacks(tmp_path_factory.mktemp("perf"), example, "0.5")
    assert len(stacks) > 50
    assert whole_share(stacks) >= 0.99
    paths = {tuple(stack[: stack.index("main")]) for stack in stacks if "main" in stack}
    assert paths - {("work", "run_until")} == {
        ("mix", "round", "work", "run_until"),
        ("round", "work", "run_until"),
    }
    stacks = jit_stacks(tmp_path_factory.mktemp("perf"), example, "0.3", "--no-unwinding")
    assert len(stacks) > 30
    assert whole_share(stacks) < 0.05


def test_record_shows_whole_stacks_with_inlining_and_tiers(recorded):
    exported = truestack("export", "-f", "jsonl", "-o", "-", cwd=recorded[0]).stdout
    rows = [json.loads(line) for line in exported.splitlines()]
    stacks = [(row, [each for each in row["frames"] if each["kind"] == "jit"]) for row in rows]
    stacks = [(row, frames) for row, frames in stacks if frames]
    total = sum(row["count"] for row, _ in stacks)
    assert total > 20
    assert sum(row["count"] for row, _ in stacks if row["end"] == "root") >= 0.99 * total
    for row, frames in stacks:
        assert row["end"] != "root" or frames[0]["name"] == "work"
        for caller, callee in itertools.pairwise(frames):
            assert caller["name"] == CALLER[callee["name"]]
            assert SOURCE[caller["line"] - 1][caller["column"] - 1 :] == callee["name"]
    seen = {(f["tier"], f["inlined"]) for _, frames in stacks for f in frames if f["name"] == "mix"}
    assert seen == {("optimized", True), ("baseline", False)}


def test_record_shows_the_deopt(recorded):
    (site,) = json.loads(truestack("deopts", "--json", cwd=recorded[0]).stdout)["deopts"]
    assert (site["function"], site["reason"]) == ("round", "the callee is watched")


def test_the_kept_dump_is_whole_and_the_command_that_record_offers_finds_it(recorded):
    folder, messages = recorded
    _, _, command = messages.partition("kept 1 dump in kept/dumps; next: truestack ")
    report = json.loads(truestack(*command.split(), "--json", cwd=folder).stdout)
    assert (report["loads"], report["findings"]) == (6, [])
    assert [report["positions"][key] for key in ("code", "deopts", "frees")] == [6, 1, 3]


def test_record_says_so_if_it_keeps_no_dump(tmp_path):
    (tmp_path / "jit-7.dump").touch()
    messages = truestack("record", "--keep-dumps", ".", "--", "true", cwd=tmp_path).stderr
    assert "no dump was kept" in messages
    for options in (["jit-7.dump"], [".", "--passive"]):
        command = "record", "--keep-dumps", *options, "--", "touch", "ran"
        assert "dumps" in truestack(*command, cwd=tmp_path, status=125).stderr
    assert not (tmp_path / "ran").exists()


@pytest.mark.exhaustive
def test_on_the_other_processor_it_runs_and_its_cfi_fits_its_code(tmp_path):
    (other,) = set(arch.BY_NAME) - {arch.host().name}
    program = build(tmp_path / "example", "-static", EXAMPLE, compiler=f"{other}-linux-gnu-gcc")
    command = [machine.program(f"qemu-{other}"), program, "0"]
    subprocess.run(command, env=os.environ | {"JITDUMPDIR": str(tmp_path)}, check=True)
    report = json.loads(truestack("check", *tmp_path.glob("*.dump"), "--json").stdout)
    assert (report["findings"], report["coverage"]["followed_functions"]) == ([], 6)
