"""What a runtime can tell of its threads' heaps while the process runs."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from truestack.model.memory import Collection, Gauge


class Pauses(NamedTuple):
    """As a row of `COLLECTION`, on the samples' clock."""

    time: int
    span: int
    longest: int
    error: int
    number: int
    kind: Collection


class Level(NamedTuple):
    time: int
    gauge: Gauge
    bytes: int


class HeapNews(NamedTuple):
    """Of one thread, since the last reading."""

    tid: int
    pauses: list[Pauses]
    levels: list[Level]
    # All of its collections between these times are in this news or in earlier ones.
    counted_from: int
    counted_until: int
    # Later ones will be counted too.
    goes_on: bool


class Sighting(NamedTuple):
    """A thread's registers in one sample, by their DWARF numbers."""

    tid: int
    registers: Mapping[int, int]
    # It is among the thread's first, which are worth a dearer search.
    is_early: bool


class HeapMeter:
    """This class itself is for a runtime that tells nothing."""

    def find(self, sightings: Iterable[Sighting], births: Mapping[int, int]) -> None:
        """`births` has a time before the start of each thread that began during the recording."""

    def read(self) -> list[HeapNews]:
        """Is called on another thread than the sources are, but never during `find`."""
        return []
