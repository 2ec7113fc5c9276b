"""python -m benchmarks.stress: hard cases. Each must give a profile that counts its losses."""

import contextlib
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks import workloads
from benchmarks.process import Command, Usage, beside, installed, measure, scratch
from benchmarks.profilers import RATE_HZ, Truestack
from benchmarks.quality import QUALITY_HEADER, quality
from benchmarks.samples import Role
from benchmarks.tables import percent, print_table
from benchmarks.truth.generator import generate
from benchmarks.truth.judge import Score
from benchmarks.workloads import PROGRAMS
from tests.support import machine
from truestack import store
from truestack.model.frames import TRUNCATED

_PROFILER = Truestack()
_DEPTH = 10_000
_NOTE = """\
Accounted is the samples taken or counted as lost, over those that the program's CPU time is due.
Without permission to sample the kernel, time spent there is missing from it."""


class Stage(NamedTuple):
    node: str
    folder: Path
    # 1 for the full size.
    scale: float

    def size(self, full: int) -> str:
        return str(max(2, round(full * self.scale)))

    def record(self, *arguments: str | Path) -> Usage:
        return measure(_PROFILER.command(self.node, arguments, self.folder), self.folder)

    def script_stacks(self) -> list[list[str]]:
        return [
            [frame.name for frame in sample.frames if frame.role is Role.SCRIPT]
            for sample in _PROFILER.read(self.folder)
        ]


class Outcome(NamedTuple):
    usage: Usage
    finding: str


def server(stage: Stage) -> Outcome:
    workload = workloads.WORKLOADS["server"]
    run = workloads.run(workload, _PROFILER, stage.node, stage.folder, 600 * stage.scale)
    return Outcome(run.usage, f"summary {run.after_exit:.2f} s after the exit")


def threads(stage: Stage) -> Outcome:
    usage = stage.record(PROGRAMS / "threads.js", "200")
    sampled = set(store.load(stage.folder / _PROFILER.output).samples["thread"].tolist())
    return Outcome(usage, f"{len(sampled)} threads sampled")


def children(stage: Stage) -> Outcome:
    count = stage.size(1000)
    usage = stage.record(PROGRAMS / "children.js", count)
    profile = store.load(stage.folder / _PROFILER.output)
    sampled = {profile.threads[index].process for index in profile.samples["thread"].tolist()}
    pids = {profile.processes[index].pid for index in sampled}
    return Outcome(usage, f"{len(pids) - 1} of {count} children sampled")


def churn(stage: Stage) -> Outcome:
    usage = stage.record("--expose-gc", PROGRAMS / "churn.js", stage.size(30))
    generations = [
        set(re.findall(r"\b(?:outer|inner)(\d+)", " ".join(names)))
        for names in stage.script_stacks()
    ]
    named = [numbers for numbers in generations if numbers]
    stale = sum(len(numbers) > 1 for numbers in named)
    seen = len(set().union(*named))
    return Outcome(usage, f"{seen} generations, mixed up in {stale} of {len(named)} stacks")


def recursion(stage: Stage) -> Outcome:
    usage = stage.record(
        "--stack-size=4000", PROGRAMS / "recursion.js", str(_DEPTH), stage.size(10)
    )
    at_bottom = [
        [frame.name for frame in sample.frames]
        for sample in _PROFILER.read(stage.folder)
        if any(frame.name == "work" for frame in sample.frames)
    ]
    silent = sum(
        names.count("descend") != _DEPTH and names[0] != TRUNCATED.function.name
        for names in at_bottom
    )
    return Outcome(usage, f"{silent} of {len(at_bottom)} deep stacks are short without saying so")


def overload(stage: Stage) -> Outcome:
    program = generate(1, stage.folder / "program")
    with contextlib.ExitStack() as stack:
        for _ in range(3 * len(os.sched_getaffinity(0))):
            stack.enter_context(beside([stage.node, "-e", "for (;;);"], stage.folder))
        usage = stage.record(program.entry, stage.size(30) + "000")
    score = Score()
    score.add(program, [each for each in _PROFILER.read(stage.folder) if each.main_thread])
    return Outcome(usage, f"{percent(score.true, score.samples)} true paths")


def disk(stage: Stage) -> Outcome:
    """The temporary folder, where V8 writes its logs, is a private 1 MB file system."""
    (stage.folder / "small").mkdir()
    setup = 'mount -t tmpfs -o size=1m none small && TMPDIR="$PWD/small" exec "$@"'
    record = _PROFILER.command(stage.node, [PROGRAMS / "functions.js", "5000"], stage.folder)
    command: Command = ["unshare", "--map-root-user", "--mount", "sh", "-c", setup, "sh", *record]
    usage = measure(command, stage.folder)
    warnings = store.load(stage.folder / _PROFILER.output).run.warnings
    return Outcome(usage, f"{len(warnings)} warnings")


CASES: dict[str, Callable[[Stage], Outcome]] = {
    case.__name__: case for case in (threads, children, churn, recursion, overload, disk, server)
}


@click.command()
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--node", "major", type=int, default=machine.NODE_MAJORS[-1], show_default=True)
@click.option("--quick", is_flag=True, help="A fiftieth of the time, and of the children.")
def main(cases: tuple[str, ...], major: int, quick: bool) -> None:
    """Record hard cases, and report losses and memory. All of them take about 15 minutes."""
    node = installed(machine.node, major)
    if node is None:
        raise click.ClickException("choose another version with --node")
    rows, failed = [], []
    for name in cases or CASES:
        with scratch() as folder:
            try:
                usage, finding = CASES[name](Stage(node, folder, 0.02 if quick else 1))
            except click.ClickException as failure:
                click.echo(f"{name}: {failure.message}", err=True)
                failed.append(name)
                continue
            profile = store.load(folder / _PROFILER.output)
            for warning in profile.run.warnings:
                click.echo(f"{name}: {warning}", err=True)
            counted = len(profile.samples) + profile.run.lost
            accounted = percent(counted, usage.children_cpu * RATE_HZ, 0)
            cost = percent(usage.own_cpu, usage.children_cpu), f"{usage.peak_mb:.0f}"
            rows.append([name, *quality(_PROFILER, folder), accounted, *cost, finding])
    header = ["Case", *QUALITY_HEADER, "Accounted", "Recorder CPU", "Recorder MB", "Finding"]
    print_table("Stress", header, rows, _NOTE)
    if failed:
        raise click.ClickException(f"no profile from: {', '.join(failed)}")


if __name__ == "__main__":
    main()
