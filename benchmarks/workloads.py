"""Real programs from npm, and one measured run of them under a profiler."""

import contextlib
from pathlib import Path
from typing import NamedTuple

from benchmarks.process import Command, Usage, beside, installed
from benchmarks.profilers import Profiler
from tests.support import machine

PROGRAMS = Path(__file__).with_name("programs")


class Workload(NamedTuple):
    script: str
    package: str
    # Enough for about three seconds.
    rounds: int
    # Runs outside the profiler, and decides how long the script runs.
    client: str | None = None


WORKLOADS = {
    "compiler": Workload("compiler.js", "typescript", 1),
    "bundler": Workload("bundler.js", "rollup", 1),
    "server": Workload("server.js", "fastify", 6, client="load.js"),
}


class Run(NamedTuple):
    usage: Usage
    # By the program's own clock, which leaves out the time that a profiler takes to start.
    until_exit: float
    after_exit: float


def available_workloads() -> dict[str, Workload]:
    return {
        name: workload
        for name, workload in WORKLOADS.items()
        if installed(machine.npm_package, workload.package)
    }


def run(
    workload: Workload,
    profiler: Profiler,
    node: str,
    folder: Path,
    seconds: float | None = None,
    node_flags: Command = (),
) -> Run:
    """Runs for a fixed amount of work, or else for at least that many seconds."""
    amount = f"{seconds}s" if seconds else str(workload.rounds)
    with contextlib.ExitStack() as stack:
        if workload.client:
            stack.enter_context(beside([node, PROGRAMS / workload.client, amount], folder))
        usage = profiler.record(node, [*node_flags, PROGRAMS / workload.script, amount], folder)
    exited_ns, uptime = map(float, (folder / "exited").read_text().split())
    return Run(usage, uptime, usage.ended - exited_ns / 1e9)
