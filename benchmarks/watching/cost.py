"""The watcher's CPU time and disk, at the default rate, on a server under full load."""

import time
from contextlib import ExitStack
from pathlib import Path

import click

from benchmarks.process import beside, cpu_times, scratch
from benchmarks.tables import percent, print_table
from benchmarks.watching.watcher import ARMS, PROGRAMS, node_option, watching

_WINDOW_SECONDS, _WARMING_SECONDS = 60, 5
_NOTE = """\
The first window, in which all code is new, is left out. Both watchers follow the same Fastify
server. A day is 1,440 such windows and the source texts, each rounded up to 4 KB blocks."""


@click.command("cost")
@node_option
@click.option("--windows", type=click.IntRange(1), default=1, help="How many minutes to measure.")
def command(node: str, windows: int) -> None:
    """The targets are 1% of a core for CPU time alone, and 100 MB a day."""
    with ExitStack() as stack:
        folder = stack.enter_context(scratch())
        server = stack.enter_context(beside([node, PROGRAMS / "server.js"], folder))
        stack.enter_context(beside([node, PROGRAMS / "load.js", "1e9s"], folder))
        time.sleep(_WARMING_SECONDS)
        watchers = [stack.enter_context(watching(server.pid, each)) for each in ARMS.values()]

        def readings(count: int) -> list[float]:
            for watcher in watchers:
                watcher.await_windows(count)
            used = [watcher.cpu_seconds() for watcher in watchers]
            return [time.monotonic(), cpu_times(server.pid)[0], *used]

        before, after = readings(1), readings(1 + windows)
        seconds, busy, *used = (b - a for a, b in zip(before, after, strict=True))
        rows = []
        for arm, watcher, cpu in zip(ARMS, watchers, used, strict=True):
            window = _bytes(watcher.files("windows")[1 : 1 + windows]) / windows
            day = window * 86400 / _WINDOW_SECONDS + _bytes(watcher.files("sources"))
            sizes = f"{window / 1e3:.0f} KB", f"{day / 1e6:.0f} MB", f"{watcher.megabytes():.0f} MB"
            rows.append([arm, percent(cpu, seconds, 2), *sizes])
    title = f"Watching a server that uses {percent(busy, seconds, 0)} of a core"
    print_table(title, ["", "Of a core", "A window", "A day", "Memory"], rows, _NOTE)


def _bytes(files: list[Path]) -> int:
    return sum(-(-file.stat().st_size // 4096) * 4096 for file in files)
