"""What a sample measures, in which unit, and the labels that it carries."""

from collections.abc import Mapping
from enum import IntEnum, StrEnum
from typing import NamedTuple


class Unit(StrEnum):
    """Of a sample's value. The names are pprof's, and are saved in profiles."""

    NANOSECONDS = "nanoseconds"
    BYTES = "bytes"
    # The source gives no value, so samples weigh by their number.
    COUNT = "count"


class Metric(IntEnum):
    """Values of two metrics never add up. The numbers are saved in profiles."""

    # Also every event of another profiler, such as page faults: see `Run.events`.
    CPU = 0
    BLOCKED = 1
    AWAITED = 2
    ALLOCATED = 3
    # A level, not a flow. A thread's samples with one time are a *reading* of its heap, which
    # replaces the one before. A row with a count of 0 stands for a reading that found nothing.
    RETAINED = 4

    @property
    def label(self) -> str:
        """As in `--metric`."""
        return self.name.lower()

    @property
    def unit(self) -> Unit:
        return _UNITS[self]

    @property
    def title(self) -> str:
        return _TITLES[self]


METRICS = {metric.label: metric for metric in Metric}
_UNITS = {
    Metric.CPU: Unit.NANOSECONDS,
    Metric.BLOCKED: Unit.NANOSECONDS,
    Metric.AWAITED: Unit.NANOSECONDS,
    Metric.ALLOCATED: Unit.BYTES,
    Metric.RETAINED: Unit.BYTES,
}
_TITLES = {
    Metric.CPU: "CPU time",
    Metric.BLOCKED: "blocked time",
    Metric.AWAITED: "awaited time",
    Metric.ALLOCATED: "allocated memory",
    Metric.RETAINED: "retained memory",
}


class Measure(NamedTuple):
    """What a source declares of one of its events."""

    unit: Unit
    # Its samples come with the passing of CPU time, so they add up with those of any other clock.
    is_clock: bool


CPU_CLOCK = Measure(Unit.NANOSECONDS, is_clock=True)

# Pairs of key and value, in order of key, with each key once.
Labels = tuple[tuple[str, str], ...]
NO_LABELS: Labels = ()

# The HTTP method and the pattern, as in "GET /users/:id".
ROUTE = "route"
# Says why the sample's other labels may be wrong.
UNSURE = "unsure"
# On memory that V8 took for this line's object and for those that follow it, at once.
FOLDED = ("folded", "yes")
# Views leave out blocked time that has this key, unless asked.
WAITING = "waiting"
# A pool's thread only waited for work.
FOR_WORK = (WAITING, "for work")
# In a native program beside a runtime, such as a shell. The same time is its caller's or callee's.
IN_A_HELPER = (WAITING, "in a helper")


def label_set(labels: Mapping[str, str]) -> Labels:
    return tuple(sorted(labels.items()))
