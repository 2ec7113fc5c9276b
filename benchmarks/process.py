"""Runs a command and measures it. Also finds the programs that benchmarks need."""

import contextlib
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import click
import pytest

Command = Sequence[str | Path]


class Usage(NamedTuple):
    wall_s: float
    # CPU time and peak memory cover the descendants that the command waited for.
    cpu_s: float
    peak_mb: float
    # On the monotonic clock.
    ended_s: float
    stdout: str
    stderr: str
    status: int


def measure(command: Command, folder: Path, *, check: bool = True) -> Usage:
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        started = time.monotonic()
        child = subprocess.Popen(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=out, stderr=err
        )
        _, status, used = os.wait4(child.pid, 0)
        ended = time.monotonic()
        child.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        usage = Usage(
            ended - started,
            used.ru_utime + used.ru_stime,
            used.ru_maxrss / 1024,
            ended,
            out.read(),
            err.read(),
            child.returncode,
        )
    if check and usage.status:
        words = " ".join(map(str, command))
        raise click.ClickException(f"{words} exited with {usage.status}:\n{usage.stderr[-2000:]}")
    return usage


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="truestack-bench-") as folder:
        yield Path(folder)


def installed(find: Callable[..., str | Path], *arguments: object) -> str | None:
    """Calls a finder of tests/support/machine.py, and says what is missing instead of skipping."""
    try:
        return str(find(*arguments))
    except pytest.skip.Exception as missing:
        click.echo(f"left out: {missing.msg}", err=True)
        return None
