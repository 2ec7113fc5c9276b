"""Runs a plain Node, and lets its program begin once a recorder has attached."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import click

from benchmarks.process import Command, Usage, measure

GATE = Path(__file__).with_name("programs") / "gate.js"
_PATIENCE_S = 120
# A recorder loads the rest of itself once it is sampling. That is a cost of attaching, not of time.
_SETTLING_S = 0.5


def measure_attached(node: str, arguments: Command, record: Command, folder: Path) -> Usage:
    """`record` is the recorder's command, less `-p PID`. It ends when the program does."""
    recorders: list[subprocess.Popen[bytes]] = []

    def attach(pid: int) -> None:
        if recorders or not (folder / "waiting").exists():
            return
        command = [*record, "-p", str(pid)]
        recorder = subprocess.Popen(command, cwd=folder, stdout=said, stderr=said)
        recorders.append(recorder)
        try:
            wait_until(lambda: recorder.poll() is not None or _is_sampling(recorder.pid, pid))
            time.sleep(_SETTLING_S)
        finally:
            (folder / "go").touch()

    with tempfile.TemporaryFile("w+") as said:
        try:
            usage = measure([node, "-r", GATE, *arguments], folder, watch=attach)
            if status := recorders[0].wait(_PATIENCE_S):
                said.seek(0)
                raise click.ClickException(f"record -p exited with {status}:\n{said.read()}")
        finally:
            for recorder in recorders:
                recorder.kill()
                recorder.wait()
    return usage


def wait_until(is_so: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _PATIENCE_S
    while not is_so():
        if time.monotonic() > deadline:
            raise click.ClickException(f"gave up waiting after {_PATIENCE_S} s")
        time.sleep(0.01)


def _is_sampling(recorder: int, target: int) -> bool:
    if "TracerPid:\t0\n" not in Path(f"/proc/{target}/status").read_text():
        return True
    with suppress(OSError):  # a descriptor was closed meanwhile
        descriptors = Path(f"/proc/{recorder}/fd").iterdir()
        return any("perf_event" in os.readlink(each) for each in descriptors)
    return False
