"""python -m benchmarks.ptrace_cost: what the ptrace sampler costs a program, at each rate.

The sampler runs alone, without the pipeline. The program times its own fixed work, and says what
share of that time it spent off the CPU. Runs are short, and each follows a plain one, because a
shared machine's speed drifts within seconds. A second table compares both samplers on a server.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import click

from benchmarks import workloads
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


def _run(rate_hz: int | None, idle_threads: int, calls: bool, result: Path) -> tuple[float, ...]:
    """Seconds of work, and the share of them off the CPU."""
    command = [sys.executable, "-S", "-c", PROGRAM, str(result), str(idle_threads), str(calls)]
    if rate_hz is None:
        subprocess.run(command, check=True)
    else:
        with target.start(command, os.environ, sampler="ptrace", rate_hz=rate_hz) as capture:
            for _ in capture.batches():
                pass
    wall, cpu = map(float, result.read_text().split())
    return wall, 1 - cpu / wall


def _pair(rate_hz: int, idle_threads: int, calls: bool, result: Path) -> tuple[float, float]:
    plain, _ = _run(None, 0, calls, result)
    sampled, off_the_cpu = _run(rate_hz, idle_threads, calls, result)
    return sampled / plain, off_the_cpu


def _share_in_calls(sampler: str, node: str) -> float:
    profiler = Truestack(("--sampler", sampler))
    with scratch() as folder:
        workloads.run(workloads.WORKLOADS["server"], profiler, node, folder, 8)
        stacks = [sample.frames for sample in profiler.read(folder) if sample.main_thread]
    return 100 * sum(any(_CALL.fullmatch(f.name) for f in each) for each in stacks) / len(stacks)


@click.command()
@click.option("--repeats", type=click.IntRange(1), default=40, show_default=True)
def main(repeats: int) -> None:
    cases = [(rate, 0, False) for rate in RATES_HZ]
    cases += [(DEFAULT_RATE_HZ, 200, False), (DEFAULT_RATE_HZ, 0, True)]
    with scratch() as folder:
        rounds = [[_pair(*case, folder / "result") for case in cases] for _ in range(repeats)]
    rows = [
        [
            f"{rate} Hz",
            idle_threads,
            "yes" if calls else "no",
            spread([runs[index][0] for runs in rounds]),
            spread([100 * runs[index][1] for runs in rounds], 1),
        ]
        for index, (rate, idle_threads, calls) in enumerate(cases)
    ]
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
