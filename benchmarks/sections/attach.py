"""How soon, and in how much memory, `record -p` names a busy server that has a large heap."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks.attaching import wait_until
from benchmarks.process import beside, installed, measure, scratch
from benchmarks.profilers import Truestack
from benchmarks.samples import Role
from benchmarks.sections.settings import Settings
from benchmarks.tables import print_table, spread
from benchmarks.workloads import PROGRAMS
from tests.support import machine
from truestack import store

_HEAP_MB = 1024
_BRIEF_S, _LONGER_S = 0.1, 3
_ROUNDS = 3
_NOTE = """\
Times run from the start of the command. A named sample has a sure frame of Fastify's. It is named
after it is taken, so the whole command, with its saving and summary, is the upper bound."""


class _Attachment(NamedTuple):
    # None if no sample was named.
    first_named_s: float | None
    whole_s: float
    peak_mb: float


def run(settings: Settings) -> None:
    if not installed(machine.npm_package, "fastify"):
        return
    rows = []
    heap_mb, rounds = (_HEAP_MB // 16, 1) if settings.quick else (_HEAP_MB, _ROUNDS)
    for major, node in settings.nodes.items():
        with scratch() as folder, _busy_server(node, heap_mb, folder) as pid:
            tool = Truestack(cache=folder / "cache")
            for cache, seconds, count in (
                ("empty", _BRIEF_S, 1),
                ("filled", _BRIEF_S, rounds),
                ("filled", _LONGER_S, 1),
            ):
                runs = [_attach(tool, pid, seconds, folder) for _ in range(count)]
                firsts, wholes, peaks = zip(*runs, strict=True)
                first = "never" if None in firsts else spread(firsts)
                rows.append([major, cache, seconds, first, spread(wholes), spread(peaks, 0)])
    header = ["Node", "Cache", "-d", "First named sample, s", "Whole command, s", "Peak MB"]
    print_table(f"Attaching to a server with a heap of {heap_mb} MB", header, rows, _NOTE)


@contextmanager
def _busy_server(node: str, heap_mb: int, folder: Path) -> Iterator[int]:
    ballast = ["env", f"BALLAST_MB={heap_mb}", node, "-r", PROGRAMS / "ballast.js"]
    with beside([*ballast, PROGRAMS / "server.js"], folder) as server:
        wait_until(lambda: server.poll() is not None or (folder / "port").exists())
        if server.returncode is not None:
            raise click.ClickException(f"the server exited with {server.returncode}")
        with beside([node, PROGRAMS / "load.js", "3600s"], folder):
            time.sleep(1)  # for the load to arrive, and the hottest code to be compiled
            yield server.pid


def _attach(tool: Truestack, pid: int, seconds: float, folder: Path) -> _Attachment:
    record = ["record", "-o", tool.output, "-d", str(seconds), "-p", str(pid)]
    began = time.time()
    usage = measure([*tool.program(folder), *record], folder)
    profile = store.load(folder / tool.output)
    named = (
        # `started` is noted once sampling is under way, so this errs on the late side.
        profile.run.started + time_ns / 1e9 - began
        for time_ns, sample in zip(profile.samples["time_ns"], tool.read(folder), strict=True)
        for frame in sample.frames
        if frame.role is Role.SCRIPT and "/fastify/" in frame.file and not frame.marked
    )
    return _Attachment(next(named, None), usage.wall, usage.peak_mb)
