"""python -m benchmarks.ptrace_cost: what the ptrace sampler costs a program, at each rate.

The sampler runs alone, without the pipeline. The program times its own fixed work, and says what
share of that time it spent off the CPU. Runs are short, and each is paired with a plain one, as
benchmarks/paired.py explains. A second table compares both samplers on a server.
"""

import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks import paired, workloads
from benchmarks.process import installed, scratch
from benchmarks.profilers import Truestack
from benchmarks.tables import print_table, spread
from tests.support import machine
from truestack.capture import target
from truestack.capture.ptrace_sampler import DEFAULT_RATE_HZ

RATES_HZ = sorted({99, DEFAULT_RATE_HZ, 499, 999})
_CALL = re.compile(r"(?:\w*libc_|__)?(?:read|writev?|epoll_p?wait)")

PROGRAM = """
import sys, threading, time
for _ in range(int(sys.argv[2])):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
time.sleep(0.6 if int(sys.argv[2]) else 0.05)
wall, cpu = time.perf_counter(), time.thread_time()
for _ in range(20_000):
    sum(n * n for n in range(200))
    if sys.argv[3] == "True":
        time.thread_time()
wall, cpu = time.perf_counter() - wall, time.thread_time() - cpu
print(wall, cpu, file=open(sys.argv[1], "w"), flush=True)
"""


class _Work(NamedTuple):
    seconds: float
    percent_off_the_cpu: float


def _run(rate_hz: int | None, idle_threads: int, calls: bool, result: Path) -> _Work:
    command = [sys.executable, "-S", "-c", PROGRAM, str(result), str(idle_threads), str(calls)]
    if rate_hz is None:
        subprocess.run(command, check=True)
    else:
        with target.start(command, os.environ, sampler="ptrace", rate_hz=rate_hz) as capture:
            for _ in capture.batches():
                pass
    wall, cpu = map(float, result.read_text().split())
    return _Work(wall, 100 * (1 - cpu / wall))


def _row(rate_hz: int | None, idle_threads: int, calls: bool, most: int) -> list[object]:
    """Without a rate, both arms are plain runs: the control."""

    def slowdown(runs: dict[str, list[_Work]]) -> paired.Estimate:
        return paired.ratio(*([run.seconds for run in runs[arm]] for arm in ("sampled", "plain")))

    with scratch() as folder:
        arms = {
            "plain": partial(_run, None, idle_threads, calls, folder / "result"),
            "sampled": partial(_run, rate_hz, idle_threads, calls, folder / "result"),
        }
        runs = paired.run_rounds(arms, most=most, margin=lambda so_far: slowdown(so_far).margin)
    return [
        f"{rate_hz} Hz" if rate_hz else "none",
        idle_threads,
        "yes" if calls else "no",
        slowdown(runs).text(),
        paired.typical([run.percent_off_the_cpu for run in runs["sampled"]]).text(1),
    ]


def _share_in_calls(sampler: str, node: str) -> float:
    profiler = Truestack(("--sampler", sampler))
    with scratch() as folder:
        workloads.run(workloads.WORKLOADS["server"], profiler, node, folder, 8)
        stacks = [sample.frames for sample in profiler.read(folder) if sample.main_thread]
    return 100 * sum(any(_CALL.fullmatch(f.name) for f in each) for each in stacks) / len(stacks)


@click.command()
@click.option("--repeats", type=click.IntRange(1), default=200, show_default=True)
def main(repeats: int) -> None:
    cases = [(rate, 0, False) for rate in (None, *RATES_HZ)]
    cases += [(DEFAULT_RATE_HZ, 200, False), (DEFAULT_RATE_HZ, 0, True)]
    rows = [_row(*case, repeats) for case in cases]
    header = ["Rate", "Idle threads", "System calls", "Time over unsampled", "Off the CPU, %"]
    print_table("The ptrace sampler", header, rows)
    if (node := installed(machine.node)) and "server" in workloads.available_workloads():
        rows = [
            [sampler, spread([_share_in_calls(sampler, node) for _ in range(3)], 0)]
            for sampler in ("perf", "ptrace")
        ]
        print_table("The server's main thread", ["Sampler", "In read, write and epoll, %"], rows)


if __name__ == "__main__":
    main()
