"""The watcher's memory over many short windows, while code, threads and processes come and go."""

import os
import time
from statistics import linear_regression

import click

from benchmarks.process import beside, scratch
from benchmarks.tables import print_table
from benchmarks.watching.watcher import PROGRAMS, node_option, watching

_PARTS = 12


@click.command("memory")
@node_option
@click.option("--minutes", type=click.FloatRange(0.1), default=2.5, help="The target is for 60.")
@click.option("--every", default="1", help="The length of a window, in seconds.")
@click.option("--load", default="0.2", help="The program's share of a core, roughly.")
def command(node: str, minutes: float, every: str, load: str) -> None:
    """The target is flat, and under 150 MB."""
    program = [node, "--expose-gc", PROGRAMS / "restarts.js", load]
    rows, readings = [], []
    with (
        scratch() as folder,
        beside(program, folder) as server,
        watching(server.pid, ["--every", every]) as watcher,
    ):
        began = time.monotonic()
        for part in range(1, _PARTS + 1):
            first = len(readings)
            while (passed := (time.monotonic() - began) / 60) < minutes * part / _PARTS:
                time.sleep(0.25)
                readings.append((passed, watcher.megabytes()))
            sizes = [size for _, size in readings[first:]]
            windows, files = watcher.files("windows"), os.listdir(f"/proc/{watcher.process.pid}/fd")
            mean = sum(sizes) / len(sizes)
            rows.append(
                [f"{passed:.1f}", len(windows), f"{mean:.1f}", f"{max(sizes):.1f}", len(files)]
            )
            click.echo(" ".join(map(str, rows[-1])), err=True)
        peak = watcher.megabytes("VmHWM")
    slope, _ = linear_regression(*zip(*readings[len(readings) // 2 :], strict=True))
    note = f"The peak was {peak:.0f} MB. The second half grew by {60 * slope:.1f} MB an hour."
    header = ["Minutes", "Windows", "Mean MB", "Most MB", "Descriptors"]
    print_table("The watcher's resident memory", header, rows, note)
