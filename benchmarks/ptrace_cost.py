"""python -m benchmarks.ptrace_cost: what the ptrace sampler costs a program, at each rate.

The sampler runs alone, without the pipeline. The program times its own fixed work, and says what
share of that time it spent off the CPU. That share is nearly all of the slowdown, and is far
steadier than a ratio of two runs.
"""

import os
import resource
import subprocess
import sys
from pathlib import Path

import click

from benchmarks.process import scratch
from benchmarks.tables import print_table, spread
from truestack.capture import target
from truestack.capture.ptrace_sampler import DEFAULT_RATE_HZ

RATES_HZ = sorted({99, DEFAULT_RATE_HZ, 499, 999})

PROGRAM = """
import sys, threading, time
for _ in range(int(sys.argv[2])):
    threading.Thread(target=threading.Event().wait, daemon=True).start()
time.sleep(0.6)
wall, cpu = time.perf_counter(), time.thread_time()
sum(n * n for n in range(20_000_000))
wall, cpu = time.perf_counter() - wall, time.thread_time() - cpu
print(wall, cpu, time.process_time(), file=open(sys.argv[1], "w"), flush=True)
"""


def _children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _run(rate_hz: int | None, idle_threads: int, result: Path) -> tuple[float, float, float]:
    """Seconds of work, the share of them off the CPU, and the tracer's CPU time over the work's."""
    command = [sys.executable, "-S", "-c", PROGRAM, str(result), str(idle_threads)]
    before = _children_cpu()
    if rate_hz is None:
        subprocess.run(command, check=True)
    else:
        with target.start(command, os.environ, sampler="ptrace", rate_hz=rate_hz) as capture:
            for _ in capture.batches():
                pass
    wall, cpu, program_cpu = map(float, result.read_text().split())
    return wall, 1 - cpu / wall, (_children_cpu() - before - program_cpu) / cpu


@click.command()
@click.option("--repeats", type=click.IntRange(1), default=5, show_default=True)
def main(repeats: int) -> None:
    cases = [(None, 0), *((rate, 0) for rate in RATES_HZ), (DEFAULT_RATE_HZ, 200)]
    with scratch() as folder:
        rounds = [[_run(*case, folder / "result") for case in cases] for _ in range(repeats)]
    rows = [
        [
            f"{rate} Hz" if rate else "unsampled",
            idle_threads,
            spread([runs[index][0] / runs[0][0] for runs in rounds]),
            spread([100 * runs[index][1] for runs in rounds], 1),
            spread([100 * runs[index][2] for runs in rounds], 1),
        ]
        for index, (rate, idle_threads) in enumerate(cases)
    ]
    header = ["Rate", "Idle threads", "Time over unsampled", "Off the CPU, %", "Tracer's CPU, %"]
    print_table("The ptrace sampler", header, rows, "The tracer's CPU time includes its start.")


if __name__ == "__main__":
    main()
