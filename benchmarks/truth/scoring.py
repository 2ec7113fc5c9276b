"""Runs a profiler on generated programs and adds up the verdicts."""

from collections.abc import Iterable
from typing import NamedTuple

from benchmarks.process import measure, scratch
from benchmarks.profilers import Profiler, Truestack
from benchmarks.tables import percent
from benchmarks.truth.generator import generate
from benchmarks.truth.judge import Score

SCORE_HEADER = ("Samples", "True", "True or unsure", "Unsure", "Whole", "Wrong call line")


class Mode(NamedTuple):
    node_flags: tuple[str, ...] = ()
    # A mode with these has no meaning for the peers.
    record_options: tuple[str, ...] = ()


MODES = {
    "default": Mode(),
    "precise": Mode(record_options=("--precise",)),
    "max-opt=0": Mode(("--max-opt=0",)),
    "max-opt=1": Mode(("--max-opt=1",)),
    "max-opt=2": Mode(("--max-opt=2",)),
    "ptrace": Mode(record_options=("--sampler", "ptrace")),
}


def score(profiler: Profiler, node: str, mode: Mode, seeds: Iterable[int], seconds: float) -> Score:
    if mode.record_options:
        profiler = Truestack(mode.record_options)
    total = Score()
    for seed in seeds:
        with scratch() as folder:
            program = generate(seed, folder / "program")
            arguments = [*mode.node_flags, str(program.entry), str(round(seconds * 1000))]
            measure(profiler.command(node, arguments, folder), folder)
            profiler.prepare(folder)
            total.add(program, [each for each in profiler.read(folder) if each.main_thread])
    return total


def score_cells(result: Score) -> list[object]:
    counts = (result.true, result.true_or_unsure, result.unsure, result.whole)
    shares = [percent(count, result.samples) for count in counts]
    return [result.samples, *shares, percent(result.wrong_lines, result.with_lines)]
