"""A running watcher, as seen from outside."""

import ctypes
import fcntl
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from benchmarks.process import scratch
from tests.support.command import TRUESTACK

PROGRAMS = Path(__file__).parents[1] / "programs"
ARMS = {"CPU time alone (--no-waits)": ["--no-waits"], "With waits and stalls (the default)": []}

# pidfd_getfd(2), and PERF_EVENT_IOC_* in include/uapi/linux/perf_event.h
_PIDFD_GETFD, _ENABLE, _DISABLE = 438, 0x2400, 0x2401

node_option = click.option("--node", default="node", help="The Node to run.")


class Watcher:
    def __init__(self, process: subprocess.Popen[bytes], place: Path) -> None:
        self.process, self.place = process, place

    def files(self, kind: str) -> list[Path]:
        """`windows`, oldest first, or `sources`."""
        return sorted(self.place.glob(f"*/{kind}/**/*.parquet"), key=lambda path: path.name)

    def await_windows(self, count: int) -> None:
        self._await(lambda: len(self.files("windows")) >= count)

    def await_sampling(self) -> None:
        """The spool is made once sampling has begun."""
        self._await(self.place.with_name("spool").exists)

    def _await(self, condition: Callable[[], bool]) -> None:
        while not condition():
            if self.process.poll() is not None:
                raise click.ClickException(f"the watcher ended with {self.process.returncode}")
            time.sleep(0.2)

    def switch(self, *, on: bool) -> None:
        """While it is off, neither it nor the kernel does any work for it."""
        pid, libc = self.process.pid, ctypes.CDLL(None, use_errno=True)
        events = []
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                events += [int(link.name)] * ("[perf_event]" in os.readlink(link))
        handle = os.pidfd_open(pid)
        for event in events:
            if (ours := libc.syscall(_PIDFD_GETFD, handle, event, 0)) < 0:
                raise click.ClickException(f"pidfd_getfd: {os.strerror(ctypes.get_errno())}")
            fcntl.ioctl(ours, _ENABLE if on else _DISABLE, 0)
            os.close(ours)
        os.close(handle)
        self.process.send_signal(signal.SIGCONT if on else signal.SIGSTOP)

    def cpu_seconds(self) -> float:
        """With the ptrace sampler's tracer, if there is one."""
        pid, total = self.process.pid, 0
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        for each in (pid, *children):
            for file in Path(f"/proc/{each}/task").glob("*/schedstat"):
                with suppress(OSError):
                    total += int(file.read_text().split()[0])
        return total / 1e9

    def megabytes(self, field: str = "VmRSS") -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 1024 / 1e6


@contextmanager
def watching(pid: int, options: Sequence[str]) -> Iterator[Watcher]:
    with scratch() as folder:
        paths = ["--to", folder / "place", "--spool", folder / "spool"]
        with subprocess.Popen([*TRUESTACK, "watch", *paths, *options, "-p", str(pid)]) as process:
            try:
                yield Watcher(process, folder / "place")
            finally:
                process.terminate()
                process.send_signal(signal.SIGCONT)
