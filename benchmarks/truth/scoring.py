"""Runs a profiler on generated programs and adds up the verdicts."""

from collections.abc import Iterable
from typing import NamedTuple

from benchmarks.process import scratch
from benchmarks.profilers import Attached, Profiler, Truestack
from benchmarks.tables import percent
from benchmarks.truth.generator import generate
from benchmarks.truth.judge import Score

SCORE_HEADER = ("Samples", "True", "True or marked", "Unsure", "Whole", "Wrong call line")


class Mode(NamedTuple):
    node_flags: tuple[str, ...] = ()
    record_options: tuple[str, ...] = ()
    attached: bool = False

    @property
    def is_ours_alone(self) -> bool:
        return self.attached or bool(self.record_options)


MODES = {
    "default": Mode(),
    "precise": Mode(record_options=("--precise",)),
    "max-opt=0": Mode(("--max-opt=0",)),
    "max-opt=1": Mode(("--max-opt=1",)),
    "max-opt=2": Mode(("--max-opt=2",)),
    "ptrace": Mode(record_options=("--sampler", "ptrace")),
    "attached": Mode(attached=True),
    "attached-ptrace": Mode(record_options=("--sampler", "ptrace"), attached=True),
    "passive": Mode(record_options=("--passive",)),
}


def score(profiler: Profiler, node: str, mode: Mode, seeds: Iterable[int], seconds: float) -> Score:
    if mode.is_ours_alone:
        profiler = (Attached if mode.attached else Truestack)(mode.record_options)
    total = Score()
    for seed in seeds:
        with scratch() as folder:
            program = generate(seed, folder / "program")
            arguments = [*mode.node_flags, str(program.entry), str(round(seconds * 1000))]
            profiler.record(node, arguments, folder)
            profiler.prepare(folder)
            total.add(program, [each for each in profiler.read(folder) if each.main_thread])
    return total


def score_cells(result: Score) -> list[object]:
    counts = (result.true, result.true_or_unsure, result.unsure, result.whole)
    shares = [percent(count, result.samples) for count in counts]
    return [result.samples, *shares, percent(result.wrong_lines, result.with_lines)]
