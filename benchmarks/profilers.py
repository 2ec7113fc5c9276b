"""How each profiler is run. The peers get the flags that serve them best."""

import functools
import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks import attaching, samples
from benchmarks.process import Command, Usage, installed, measure
from benchmarks.samples import Sample
from tests.support import machine
from tests.support.command import TRUESTACK
from truestack import store

RATE_HZ = 999


class Profiler:
    """No profiler at all. Methods work in a scratch folder, where the program runs too."""

    # The file that a recording leaves.
    output = ""
    # Whether the recorder is a process of its own, whose CPU time and memory can be told apart.
    separate = False

    def available(self) -> bool:
        return True

    def command(self, node: str, arguments: Command, folder: Path) -> Command:
        """The command that records `node` with those arguments."""
        return [node, *arguments]

    def record(self, node: str, arguments: Command, folder: Path) -> Usage:
        return measure(self.command(node, arguments, folder), folder)

    def prepare(self, folder: Path) -> float:
        """Makes the recording ready to be read, and gives the seconds that it took."""
        return 0

    def summarize(self, folder: Path) -> float:
        """Prints a summary, unless recording has done so, and gives the seconds that it took."""
        return 0

    def read(self, folder: Path) -> list[Sample]:
        """All samples, in order of time."""
        return []

    def lost(self, folder: Path) -> int | None:
        """How many samples the profiler says that it lost."""
        return None


class LoggingAlone(Profiler):
    """V8's flags and our agents, as `truestack run` sets them up, with nothing that reads."""

    def command(self, node: str, arguments: Command, folder: Path) -> Command:
        return ["env", *_variables_of_run(), node, *arguments]


@functools.cache
def _variables_of_run() -> list[str]:
    entries = os.fsdecode(subprocess.check_output([*TRUESTACK, "run", "env", "-0"])).split("\0")
    ours = {f"{name}={value}" for name, value in os.environ.items()}
    return [entry for entry in entries if entry and entry not in ours]


@dataclass(frozen=True)
class Truestack(Profiler):
    options: Sequence[str] = ()
    # As on the first run of a binary. Otherwise `cache` serves, or else the user's.
    empty_cache: bool = False
    cache: Path | None = None
    executable: Command = TRUESTACK
    output = "profile.truestack"
    separate = True

    def command(self, node: str, arguments: Command, folder: Path) -> Command:
        record = ["record", "-o", self.output, *self.options, "--", node, *arguments]
        return [*self.program(folder), *record]

    def program(self, folder: Path) -> Command:
        cache = tempfile.mkdtemp(dir=folder) if self.empty_cache else self.cache
        return ["env", f"XDG_CACHE_HOME={cache}", *self.executable] if cache else self.executable

    def read(self, folder: Path) -> list[Sample]:
        return samples.read_truestack(folder / self.output)

    def lost(self, folder: Path) -> int:
        return store.load(folder / self.output).run.lost


class Attached(Truestack):
    """`record -p` on a Node that was started without us. The usage is the program's alone."""

    separate = False

    def record(self, node: str, arguments: Command, folder: Path) -> Usage:
        recorder = [*self.program(folder), "record", "-o", self.output, *self.options]
        return attaching.measure_attached(node, arguments, recorder, folder)


class CpuProf(Profiler):
    output = "main.cpuprofile"

    def command(self, node: str, arguments: Command, folder: Path) -> Command:
        interval = f"--cpu-prof-interval={1_000_000 // RATE_HZ}"
        return [node, "--cpu-prof", interval, f"--cpu-prof-name={self.output}", *arguments]

    def read(self, folder: Path) -> list[Sample]:
        return samples.read_cpuprofile(folder / self.output)


@dataclass(frozen=True)
class Perf(Profiler):
    call_graph: str
    output = "perf.data"
    separate = True

    def available(self) -> bool:
        return installed(machine.program, "perf") is not None

    def command(self, node: str, arguments: Command, folder: Path) -> Command:
        sampling = ["-e", "cpu-clock", "-F", str(RATE_HZ), "--call-graph", self.call_graph]
        flags = ["--perf-prof", "--perf-prof-unwinding-info", "--interpreted-frames-native-stack"]
        record = ["record", "-o", self.output, "-k", "mono", *sampling]
        return _perf(folder, *record, "--", node, *flags, *arguments)

    def prepare(self, folder: Path) -> float:
        return measure(_perf(folder, "inject", "-j", "-i", self.output, "-o", "jit"), folder).wall

    def summarize(self, folder: Path) -> float:
        return measure(_perf(folder, "report", "-i", "jit", "--stdio", "--no-inline"), folder).wall

    def read(self, folder: Path) -> list[Sample]:
        script = ["script", "-i", "jit", "--no-inline", "--max-stack", "1024"]
        text = measure(_perf(folder, *script, "-F", samples.PERF_SCRIPT_FIELDS), folder).stdout
        return samples.read_perf_script(text.split("\n"))

    def lost(self, folder: Path) -> int:
        script = ["script", "-i", self.output, "--show-lost-events", "-G", "-F", "tid"]
        text = measure(_perf(folder, *script), folder).stdout
        return sum(map(int, re.findall(r"PERF_RECORD_LOST lost (\d+)", text)))


def _perf(folder: Path, *arguments: str | Path) -> Command:
    # Left alone, perf would copy thousands of generated files into ~/.debug.
    return [machine.program("perf"), "--buildid-dir", folder / "build-ids", *arguments]


PROFILERS: dict[str, Profiler] = {
    "truestack": Truestack(),
    "truestack-first": Truestack(empty_cache=True),
    "cpu-prof": CpuProf(),
    "perf-fp": Perf("fp"),
    "perf-8k": Perf("dwarf,8192"),
    "perf-32k": Perf("dwarf,32768"),
}

OUR_MODES = ("launched", "attached", "passive")
MODES = (*OUR_MODES, "cpu-prof")


def profiler_for(mode: str, sampler: str = "perf") -> Profiler:
    """One of `MODES`, at the same rate whatever the sampler."""
    options = ("--sampler", sampler, "--rate", str(RATE_HZ))
    return {
        "launched": Truestack(options),
        "attached": Attached(options),
        "passive": Truestack((*options, "--passive")),
        "cpu-prof": CpuProf(),
    }[mode]
