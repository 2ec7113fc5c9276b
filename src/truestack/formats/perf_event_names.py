"""The names that perf gives its events: `cycles:u`, or `cpu_core/cycles/u` on one kind of core."""

import re
from typing import NamedTuple

from truestack.model.metrics import Measure, Unit

# That of `perf record --off-cpu`.
OFF_CPU = "offcpu-time"

# Intel's hybrid processors and Arm's big.LITTLE have a PMU for each kind of core.
_ON_CORES = re.compile(
    r"(cpu_(?:core|atom|lowpower)|armv\d\w*|apple_\w+_pmu)/([^/:]+)(?::(\w+))?/:?(\w*)"
)
_MODIFIED = re.compile(r"(.+):([ukhIGHpPSDWebR]+)")
_RAW = re.compile(r"r(?:0x)?[0-9a-f]+(?:,|$)|[^,]*=")
_CYCLES = re.compile(r"^cpu[-_]cycles\b")
# perf's events that pass with CPU time, and the names that other sources' samples are given.
_CLOCKS = {"cpu-clock", "task-clock", "cycles", "tick", "samples"}


class EventName(NamedTuple):
    # The kind of core, if the name tells one.
    cores: str | None
    event: str
    modifiers: str

    @property
    def on_any_core(self) -> str:
        return f"{self.event}:{self.modifiers}" if self.modifiers else self.event

    @property
    def meaning(self) -> tuple[str, frozenset[str]]:
        """What is counted, and in which modes. How precisely may differ between cores."""
        return self.event, frozenset(self.modifiers) - {"p", "P"}

    def selects(self, other: "EventName") -> bool:
        """Whether a user who gives this name means that event, of which it may say less."""
        same_cores = self.cores == other.cores or None in (self.cores, other.cores)
        same_modes = not self.modifiers or self.meaning == other.meaning
        return same_cores and same_modes and self.event == other.event


def parse_event(name: str) -> EventName:
    cores, event, modifiers = None, name, ""
    # A raw number means another event to each kind of core.
    if (parts := _ON_CORES.fullmatch(name)) and not _RAW.match(parts[2]):
        cores, event, modifiers = parts[1], parts[2], (parts[3] or "") + parts[4]
    elif parts := _MODIFIED.fullmatch(name):
        event, modifiers = parts[1], parts[2]
    return EventName(cores, _CYCLES.sub("cycles", event), modifiers)


def measure_of(name: str, *, timed: bool) -> Measure:
    """The declaration of an event, where its source does or does not give each sample's time."""
    # Beside its modifiers, an event may have a PMU and terms: cpu/cycles,period=9/, cycles/freq=9/.
    words = (word.partition(",")[0] for word in name.partition(":")[0].split("/")[:2])
    is_clock = any(_CYCLES.sub("cycles", word) in _CLOCKS for word in words)
    return Measure(Unit.NANOSECONDS if timed else Unit.COUNT, is_clock)
