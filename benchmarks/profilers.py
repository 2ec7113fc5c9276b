"""How each profiler is run. The peers get the flags that serve them best."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks import samples
from benchmarks.process import Command, installed, measure
from benchmarks.samples import Sample
from tests.support import machine
from tests.support.command import TRUESTACK

RATE_HZ = 999


class Profiler(ABC):
    """Each method works in a scratch folder, which is also the program's working directory."""

    def available(self) -> bool:
        return True

    @abstractmethod
    def command(self, node: str, arguments: Command, folder: Path) -> Command:
        """The command that records `node` with those arguments."""

    def finish(self, folder: Path) -> None:  # noqa: B027
        """Does what is left to do before a user can read a result."""

    @abstractmethod
    def read(self, folder: Path) -> list[Sample]:
        """All samples, in order of time."""


@dataclass(frozen=True)
class Truestack(Profiler):
    options: Sequence[str] = ()

    @staticmethod
    def output(folder: Path) -> Path:
        return folder / "profile.truestack"

    def command(self, node: str, arguments: Command, folder: Path) -> Command:
        record = [*TRUESTACK, "record", "-o", self.output(folder), *self.options]
        return [*record, "--", node, *arguments]

    def read(self, folder: Path) -> list[Sample]:
        return samples.read_truestack(self.output(folder))


class CpuProf(Profiler):
    def command(self, node: str, arguments: Command, folder: Path) -> Command:
        interval = f"--cpu-prof-interval={1_000_000 // RATE_HZ}"
        return [node, "--cpu-prof", interval, "--cpu-prof-name=main.cpuprofile", *arguments]

    def read(self, folder: Path) -> list[Sample]:
        return samples.read_cpuprofile(folder / "main.cpuprofile")


@dataclass(frozen=True)
class Perf(Profiler):
    call_graph: str

    def available(self) -> bool:
        return installed(machine.program, "perf") is not None

    def command(self, node: str, arguments: Command, folder: Path) -> Command:
        record = ["record", "-o", "perf.data", "-e", "cpu-clock", "-F", str(RATE_HZ), "-k", "mono"]
        flags = ["--perf-prof", "--perf-prof-unwinding-info", "--interpreted-frames-native-stack"]
        return self._perf(
            folder, *record, "--call-graph", self.call_graph, node, *flags, *arguments
        )

    def finish(self, folder: Path) -> None:
        measure(self._perf(folder, "inject", "-j", "-i", "perf.data", "-o", "jit.data"), folder)
        report = ["report", "-i", "jit.data", "--stdio", "--no-inline"]
        measure(self._perf(folder, *report), folder)

    def read(self, folder: Path) -> list[Sample]:
        script = ["script", "-i", "jit.data", "--no-inline", "--max-stack", "1024"]
        text = measure(self._perf(folder, *script, "-F", samples.PERF_SCRIPT_FIELDS), folder).stdout
        return samples.read_perf_script(text.split("\n"))

    @staticmethod
    def _perf(folder: Path, *arguments: str | Path) -> Command:
        # Left alone, perf would copy thousands of generated files into ~/.debug.
        return [machine.program("perf"), "--buildid-dir", folder / "build-ids", *arguments]


PROFILERS: dict[str, Profiler] = {
    "truestack": Truestack(),
    "cpu-prof": CpuProf(),
    "perf-fp": Perf("fp"),
    "perf-8k": Perf("dwarf,8192"),
    "perf-32k": Perf("dwarf,32768"),
}
