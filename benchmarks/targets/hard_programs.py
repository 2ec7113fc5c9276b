"""What the recorder needs for much code, for code that comes and goes, and for many threads."""

import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks.process import Command, Usage, beside, installed, measure, scratch
from benchmarks.profilers import RATE_HZ, Truestack
from benchmarks.targets.trial import Figure, Trial, figure
from benchmarks.workloads import PROGRAMS
from tests.support import sandbox
from truestack import store
from truestack.capture import procfs

_SPIN = [sys.executable, "-c", "while True: pass"]


def hot_functions(trial: Trial) -> Iterator[Figure]:
    count = trial.size(50_000)
    runs = trial.rounds(partial(_record, trial, [PROGRAMS / "functions.js", str(count)]))
    yield figure(f"{count:,} hot functions: recorder's CPU, s", runs, lambda run: run.own_cpu, 4)
    yield figure(f"{count:,} hot functions: peak MB", runs, lambda run: run.peak_mb, 200, 0)


def large_script(trial: Trial) -> Iterator[Figure]:
    size = trial.size(100)
    runs = trial.rounds(partial(_record, trial, [PROGRAMS / "large_script.js", str(size)]), 3)
    yield figure(f"One script of {size} MB: peak MB", runs, lambda run: run.peak_mb, 400, 0)


def _record(trial: Trial, arguments: Command, tool: Truestack) -> Usage:
    with scratch() as folder:
        return measure(tool.command(trial.node, arguments, folder), folder)


class _Peaks(NamedTuple):
    memory_mb: float
    files_mb: float


def churn(trial: Trial) -> Iterator[Figure]:
    few, many = trial.size(20_000), trial.size(200_000)
    runs = trial.rounds(lambda tool: {n: _churn(trial, n, tool) for n in (few, many)}, 3)
    for name, read, limit in (
        (f"{few:,} functions: peak MB", lambda run: run[few].memory_mb, 250),
        (f"{many:,} functions: peak MB", lambda run: run[many].memory_mb, 250),
        ("the difference, MB", lambda run: run[many].memory_mb - run[few].memory_mb, 60),
        (f"{few:,} functions: temporary files, MB", lambda run: run[few].files_mb, None),
        (f"{many:,} functions: temporary files, MB", lambda run: run[many].files_mb, None),
    ):
        yield figure(f"Churn, {name}", runs, read, limit, 0)


def _churn(trial: Trial, count: int, tool: Truestack) -> _Peaks:
    with scratch() as folder, scratch() as temporary:
        record = tool.command(trial.node, [PROGRAMS / "templates.js", str(count)], folder)
        sizes = [0]
        usage = measure(
            ["env", f"TMPDIR={temporary}", *record],
            folder,
            watch=lambda pid: sizes.append(_allocated_bytes(temporary, pid)),
        )
    return _Peaks(usage.peak_mb, max(sizes) / 2**20)


def _allocated_bytes(folder: Path, recorder: int) -> int:
    """Of the files in a folder, and those without a name that a recording holds open."""
    named = [f"{place}/{name}" for place, _, names in os.walk(folder) for name in names]
    held = []
    for pid in procfs.family(recorder, without=0):
        with suppress(OSError):
            held += [entry.path for entry in os.scandir(f"/proc/{pid}/fd")]
    blocks = {}
    for path in (*named, *held):
        with suppress(OSError):
            file = os.stat(path)
            if stat.S_ISREG(file.st_mode) and (path in named or not file.st_nlink):
                blocks[file.st_dev, file.st_ino] = file.st_blocks
    return 512 * sum(blocks.values())


def attach(trial: Trial) -> Iterator[Figure]:
    count = trial.size(100_000)
    runs = trial.rounds(partial(_attach, trial, count), 3)
    name = f"Attaching for 1 s, after {count:,} functions"
    yield figure(f"{name}: seconds in all", runs, lambda run: run.wall, 3)
    yield figure(f"{name}: peak MB", runs, lambda run: run.peak_mb, 200, 0)


def _attach(trial: Trial, count: int, tool: Truestack) -> Usage:
    server = [trial.node, PROGRAMS / "templates.js", str(count), "serve"]
    with scratch() as folder, beside([*tool.program(folder), "run", *server], folder) as child:
        while not (folder / "ready").exists():
            if child.poll() is not None:
                raise click.ClickException(f"the server exited with {child.returncode}")
            time.sleep(0.05)
        return measure([*tool.program(folder), "record", "-d", "1", "-p", str(child.pid)], folder)


def workers(trial: Trial) -> Iterator[Figure]:
    if not installed(lambda: str(sandbox.unprivileged())):
        return
    for machine, rivals in (("idle", 0), ("busy", 2 * len(os.sched_getaffinity(0)))):
        runs = trial._replace(seconds=trial.seconds / 2).rounds(partial(_workers, trial, rivals))
        name = f"32 workers, unprivileged, {machine} machine"
        yield figure(f"{name}: samples lost, %", runs, lambda run: run.lost_percent, 1)
        yield figure(f"{name}: weight over CPU time", runs, lambda run: run.weight_over_cpu)


class _Coverage(NamedTuple):
    lost_percent: float
    # An unprivileged recorder does not see the time in the kernel, so this stays below 1.
    weight_over_cpu: float


def _workers(trial: Trial, rivals: int, tool: Truestack) -> _Coverage:
    with scratch() as folder, ExitStack() as running:
        folder.chmod(0o777)
        for _ in range(rivals):
            running.enter_context(beside(_SPIN, folder))
        record = replace(tool, empty_cache=True).command(
            trial.node, [PROGRAMS / "workers.js", "32"], folder
        )
        measure([*sandbox.unprivileged(), *record], folder)
        profile = store.load(folder / tool.output)
    lost, weight = profile.run.lost, int(profile.samples["weight_ns"].sum())
    # A sample that was kept may stand for several that were taken.
    taken = weight * RATE_HZ / 1e9
    return _Coverage(100 * lost / (lost + taken), weight / profile.run.cpu_ns)
