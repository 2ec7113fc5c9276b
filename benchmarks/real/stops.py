"""The stops that probe.js makes in a program: what it is told, and what it reports."""

import json
from pathlib import Path
from typing import NamedTuple

from benchmarks.process import Command
from benchmarks.profilers import RATE_HZ

_PROBE = Path(__file__).with_name("probe.js")
# Over two periods of CPU time, so a stop without a sample is the profiler's fault.
SPIN_MS = 2.2 * 1000 / RATE_HZ
# ptrace learns of CPU time at the scheduler's ticks, which are 4 ms apart on most kernels.
PTRACE_SPIN_MS = 10
_MEAN_GAP_MS = 2


class Site(NamedTuple):
    """One of V8's CallSites. An anonymous function has no name, and evaluated text no file."""

    name: str
    file: str
    start_line: int
    start_column: int
    # The source from there to the next "(", as in `function parse`. None without a file.
    header: str | None
    line: int


# Root first, by the name under which the program spun there.
Stops = dict[str, tuple[Site, ...]]


def plan(folder: Path, count: int, seed: int, spin_ms: float = SPIN_MS) -> Command:
    """Node's arguments for that many stops in a program that runs in `folder`."""
    settings = {"stops": count, "seed": seed, "spin_ms": spin_ms, "gap_ms": _MEAN_GAP_MS}
    (folder / "plan.json").write_text(json.dumps(settings))
    return ["-r", _PROBE]


def read(folder: Path) -> Stops:
    report = json.loads((folder / "stops.json").read_text())
    sites = [Site(*place) for place in report["places"]]
    return {
        f"stop_{number}": tuple(sites[index] for index in stack)
        for number, stack in enumerate(report["stops"])
        if stack
    }
