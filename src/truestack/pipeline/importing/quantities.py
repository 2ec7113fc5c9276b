"""Makes samples of the amounts in a file, in the unit that the file declares and no other."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.errors import FormatError
from truestack.formats.perf_event_names import measure_of
from truestack.model.builder import ProfileBuilder
from truestack.model.metrics import METRICS, Metric, Unit
from truestack.model.profile import MAX_EVENTS, SAMPLE, Process, Profile, Run, Thread
from truestack.pipeline.importing import import_reasons as reasons

_MAX_COUNT = int(np.iinfo(SAMPLE["count"]).max)
_MAX_TOTAL = 2**61
_NANOSECONDS = {
    **dict.fromkeys(("nanoseconds", "nanosecond", "ns"), 1),
    **dict.fromkeys(("microseconds", "microsecond", "us"), 10**3),
    **dict.fromkeys(("milliseconds", "millisecond", "ms"), 10**6),
    **dict.fromkeys(("seconds", "second", "s"), 10**9),
}
_BYTES = {"bytes": 1, "byte": 1, "kilobytes": 1 << 10, "megabytes": 1 << 20}


class Quantity(NamedTuple):
    """A metric other than CPU time, by its label, or else an event."""

    name: str
    unit: Unit

    @property
    def metric(self) -> Metric:
        metric = METRICS.get(self.name, Metric.CPU)
        return metric if metric.unit is self.unit else Metric.CPU


def unit_named(name: str) -> tuple[Unit, int]:
    """Our unit, and how many of it make one of the file's. Any that is not known is counted."""
    if name.lower() in _NANOSECONDS:
        return Unit.NANOSECONDS, _NANOSECONDS[name.lower()]
    return (Unit.BYTES, _BYTES[name.lower()]) if name.lower() in _BYTES else (Unit.COUNT, 1)


def count_scale(counts: NDArray[Any]) -> float:
    """The power of ten that makes fractions whole, or brings cycle counts into range."""
    counts = np.asarray(counts, np.float64)
    largest, finest = counts.max(initial=0), np.round(counts % 1, 6)
    wanted = next((n for n in range(6) if (np.round(finest, n) == finest).all()), 6)
    room = math.floor(math.log10(_MAX_COUNT) - math.log10(largest)) if largest else 0
    return float(10 ** min(wanted, room))


class Measurements:
    """A profile whose events, processes and threads are listed as they first come."""

    def __init__(self, run: Run, file: str) -> None:
        run.events, run.measures = [], {}
        self.builder = builder = ProfileBuilder(run)
        self._file = file
        self._process = cache(builder.add_process)
        self._thread = cache(builder.add_thread)

    def thread(
        self, process: Process, tid: int | None, name: str | None, title: str | None = None
    ) -> int:
        return self._thread(Thread(self._process(process), tid, name, title))

    def add(
        self, quantity: Quantity, rows: NDArray[np.void], counts: NDArray[Any], values: NDArray[Any]
    ) -> None:
        """Takes all samples of one quantity: `rows` with their places, and their amounts.

        `values` are in the quantity's unit. A row with a value counts as at least one sample.
        """
        counts = np.asarray(counts, np.float64)
        if not all((np.isfinite(each) & (each >= 0)).all() for each in (counts, values)):
            raise FormatError("it has negative amounts, as a difference of two profiles does")
        if values.sum(dtype=np.float64) > _MAX_TOTAL:
            raise FormatError(f"its amounts of {quantity.name} are impossibly large")
        if (scale := count_scale(counts)) != 1:
            self.builder.note(reasons.FOLDED_SCALED(factor=scale))
        rows = rows.copy()
        rows["value"] = values if values.dtype.kind == "i" else np.rint(values)
        rows["count"] = np.maximum(np.rint(counts * scale), rows["value"] > 0)
        if lost := int(np.count_nonzero(counts[rows["count"] == 0])):
            self.builder.warn(reasons.FOLDED_ROUNDED_AWAY(count=lost, file=self._file))
        rows = rows[rows["count"] > 0]
        rows["metric"] = quantity.metric
        if quantity.metric is Metric.CPU and len(rows):
            rows["event"] = self._event(quantity)
        self.builder.add_samples(rows)

    def build(self) -> Profile:
        run = self.builder.run
        if not run.events:
            self._event(Quantity("cpu-clock", Unit.NANOSECONDS))
        if not len(self.builder.all_samples()):
            self.builder.warn(reasons.NO_SAMPLES(file=self._file))
        return self.builder.build()

    def _event(self, quantity: Quantity) -> int:
        run, name = self.builder.run, quantity.name
        if len(run.events) == MAX_EVENTS:
            raise FormatError(f"it has more than the limit of {MAX_EVENTS} kinds of event")
        while name in run.events:
            name += "'"
        run.events.append(name)
        run.measures[name] = measure_of(quantity.name, timed=quantity.unit is Unit.NANOSECONDS)
        return len(run.events) - 1


def as_times(nanoseconds: NDArray[np.float64]) -> NDArray[np.float64]:
    if not (np.abs(nanoseconds) < _MAX_TOTAL).all():
        raise FormatError("its times are damaged: they span decades")
    return np.rint(nanoseconds)
