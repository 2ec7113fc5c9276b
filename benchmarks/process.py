"""Runs a command and measures it. Also finds the programs that benchmarks need."""

import contextlib
import os
import re
import select
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import click
import pytest

Command = Sequence[str | Path]

_MEMORY_POLL_S = 0.02


class Usage(NamedTuple):
    """Times are seconds, and moments are on the monotonic clock."""

    started: float
    ended: float
    # The command's own process, with all its threads.
    own_cpu: float
    peak_mb: float
    # The descendants that it waited for.
    children_cpu: float
    stdout: str
    stderr: str
    status: int

    @property
    def wall(self) -> float:
        return self.ended - self.started


def measure(
    command: Command,
    folder: Path,
    *,
    check: bool = True,
    watch: Callable[[int], None] | None = None,
) -> Usage:
    """`watch` is called with the pid, many times a second."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        started = time.monotonic()
        with subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=out, stderr=err
        ) as child:
            peak_mb = _watch_memory(child.pid, watch)
            ended = time.monotonic()
            own_cpu, children_cpu = cpu_times(child.pid)
        out.seek(0)
        err.seek(0)
        output = out.read(), err.read()
    usage = Usage(started, ended, own_cpu, peak_mb, children_cpu, *output, child.returncode)
    if check and usage.status:
        words = " ".join(map(str, command))
        raise click.ClickException(f"{words} exited with {usage.status}:\n{usage.stderr[-2000:]}")
    return usage


def _watch_memory(pid: int, watch: Callable[[int], None] | None) -> float:
    """Waits for the exit. rusage would not do: it gives the peak of the largest descendant."""
    peak_kb = 0
    descriptor = os.pidfd_open(pid)
    while not select.select([descriptor], [], [], _MEMORY_POLL_S)[0]:
        if found := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            peak_kb = int(found[1])
        if watch:
            watch(pid)
    os.close(descriptor)
    return peak_kb / 1024


def cpu_times(pid: int) -> tuple[float, float]:
    """Its own and its reaped children's, of a process that is not yet reaped itself."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user, system, children_user, children_system = (
        int(ticks) / os.sysconf("SC_CLK_TCK") for ticks in fields[11:15]
    )
    return user + system, children_user + children_system


@contextlib.contextmanager
def beside(command: Command, folder: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Keeps an unmeasured command running for the length of a block."""
    with subprocess.Popen(command, cwd=folder) as child:
        try:
            yield child
        finally:
            child.kill()


@contextlib.contextmanager
def scratch(keep: bool = False) -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="truestack-bench-"))
    try:
        yield folder
    finally:
        if not keep:
            shutil.rmtree(folder)


def installed(find: Callable[..., str | Path], *arguments: object) -> str | None:
    """Calls a finder of tests/support/machine.py, and says what is missing instead of skipping."""
    try:
        return str(find(*arguments))
    except pytest.skip.Exception as missing:
        click.echo(f"left out: {missing.msg}", err=True)
        return None
