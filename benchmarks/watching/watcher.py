"""A running watcher, as seen from outside."""

import re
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
