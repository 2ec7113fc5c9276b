"""Commands whose time is mostly truestack's own start."""

from collections.abc import Iterator
from functools import partial

from benchmarks import paired, workloads
from benchmarks.process import Command, installed, measure, scratch
from benchmarks.profilers import PROFILERS
from benchmarks.targets.trial import OTHER, OURS, Figure, Trial, figure
from tests.support import machine

_MOST_ROUNDS = 40


def empty_program(trial: Trial) -> Iterator[Figure]:
    with scratch() as folder:
        runs = trial.rounds(
            lambda tool: measure(tool.command(trial.node, ["-e", "0"], folder), folder),
            _MOST_ROUNDS,
        )
    yield figure("Recording `node -e 0`: seconds", runs, lambda run: run.wall, 0.4, 3)
    yield figure("Recording `node -e 0`: recorder's CPU, s", runs, lambda run: run.own_cpu, None, 3)


def perf_import(trial: Trial) -> Iterator[Figure]:
    compiler = workloads.available_workloads().get("compiler")
    if not (compiler and (samply := installed(machine.program, "samply"))):
        return
    for name in ("perf-fp", "perf-32k"):
        if not (perf := PROFILERS[name]).available():
            return
        with scratch() as folder:
            workloads.run(compiler, perf, trial.node, folder)
            commands: dict[str, Command] = {
                tool: [*each.program(folder), "import", perf.output, "-o", each.output]
                for tool, each in trial.tools.items()
            }
            commands["samply"] = [samply, "import", "--save-only", "-o", "out.json", perf.output]
            arms = {arm: partial(measure, command, folder) for arm, command in commands.items()}
            paired.run_rounds(arms, most=1)  # fills the caches
            runs = paired.run_rounds(arms, most=_MOST_ROUNDS, seconds=trial.seconds / 3)
        times = {arm: [run.wall for run in own] for arm, own in runs.items()}
        yield Figure(
            f"Import of {name}: time over samply's",
            {tool: paired.ratio(times[tool], times["samply"]) for tool in trial.tools},
            limit=2.5,
            ratio=paired.ratio(times[OURS], times[OTHER]) if OTHER in times else None,
        )
