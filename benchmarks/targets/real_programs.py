"""What recording costs the compiler, the bundler and the server."""

import math
import time
from collections.abc import Iterator
from functools import partial

from benchmarks import paired, workloads
from benchmarks.process import scratch
from benchmarks.profilers import LoggingAlone, Profiler
from benchmarks.targets.trial import OTHER, OURS, Figure, Trial, figure
from benchmarks.workloads import Run, Workload

_PLAIN, _CONTROL, _LOGGING = "plain", "plain again", "logging"
_MOST_BEYOND_LOGGING = 0.08
_MOST_CPU_PERCENT = 6


def slowdown(trial: Trial) -> Iterator[Figure]:
    arms = {_PLAIN: Profiler(), _CONTROL: Profiler(), _LOGGING: LoggingAlone(), **trial.tools}
    for name, workload, seconds in _each_program(trial):
        runs = paired.run_rounds(
            {arm: partial(_run, trial, workload, None, each) for arm, each in arms.items()},
            seconds=seconds,
            margin=lambda so_far: _beyond_logging(so_far, OURS).margin,
        )
        times, plain = _times(runs), _plain_times(runs)
        yield Figure(f"{name}: a plain run, s", {OURS: paired.typical(plain)})
        control = paired.ratio(times[_CONTROL], times[_PLAIN])
        yield Figure(f"{name}: plain over plain, the control", {OURS: control}, digits=3)
        logging = paired.ratio(times[_LOGGING], plain)
        yield Figure(f"{name}: slowdown by V8's logging alone", {OURS: logging}, digits=3)
        yield Figure(
            f"{name}: slowdown",
            {tool: paired.ratio(times[tool], plain) for tool in trial.tools},
            digits=3,
            ratio=paired.ratio(times[OURS], times[OTHER]) if OTHER in times else None,
        )
        beyond = {tool: _beyond_logging(runs, tool) for tool in trial.tools}
        yield Figure(f"{name}: slowdown beyond the logging", beyond, _MOST_BEYOND_LOGGING, 3)


def recorder_cpu(trial: Trial) -> Iterator[Figure]:
    length = trial.size(10)
    for name, workload, seconds in _each_program(trial):
        runs = trial._replace(seconds=seconds).rounds(partial(_run, trial, workload, length))
        yield figure(
            f"{name}: recorder's CPU over {length} s, % of the program's",
            runs,
            lambda run: 100 * run.usage.own_cpu / run.usage.children_cpu,
            _MOST_CPU_PERCENT,
            digits=1,
        )


def _each_program(trial: Trial) -> Iterator[tuple[str, Workload, float]]:
    """With its share of the time that is left, and with what it needs in each tool's cache."""
    programs = workloads.available_workloads()
    deadline = time.monotonic() + trial.seconds
    for done, (name, workload) in enumerate(programs.items()):
        for tool in () if trial.quick else trial.tools.values():
            _run(trial, workload, None, tool)
        yield name, workload, (deadline - time.monotonic()) / (len(programs) - done)


def _run(trial: Trial, workload: Workload, seconds: float | None, profiler: Profiler) -> Run:
    with scratch() as folder:
        return workloads.run(workload, profiler, trial.node, folder, seconds)


def _times(runs: dict[str, list[Run]]) -> dict[str, list[float]]:
    return {arm: [run.until_exit for run in own] for arm, own in runs.items()}


def _plain_times(runs: dict[str, list[Run]]) -> list[float]:
    times = _times(runs)
    return [math.sqrt(a * b) for a, b in zip(times[_PLAIN], times[_CONTROL], strict=True)]


def _beyond_logging(runs: dict[str, list[Run]], tool: str) -> paired.Estimate:
    times = _times(runs)
    rounds = zip(times[tool], times[_LOGGING], _plain_times(runs), strict=True)
    return paired.typical([(recorded - logged) / plain for recorded, logged, plain in rounds])
