"""What each of a pprof profile's sample types measures."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from truestack.model.metrics import Metric, Unit
from truestack.pipeline.importing.quantities import Quantity, unit_named

# By type and unit, as Go, gperftools, the clients of Datadog and Pyroscope, and we write them.
_NAMES = {
    Unit.NANOSECONDS: {
        **dict.fromkeys(("cpu", "cpu-time", "cpu_time"), "cpu-clock"),
        **dict.fromkeys(("wall", "wall-time", "wall_time"), "wall-clock"),
        **dict.fromkeys(("delay", "blocked", "off_cpu"), Metric.BLOCKED.label),
        "awaited": Metric.AWAITED.label,
    },
    Unit.BYTES: {
        **dict.fromkeys(("alloc_space", "alloc-space", "alloc-size"), Metric.ALLOCATED.label),
        **dict.fromkeys(("inuse_space", "space", "heap-space"), Metric.RETAINED.label),
    },
}
_SAMPLES = ("samples", "sample")
_AMOUNT_WORD = re.compile(r"(?:space|size|time)$|^delay$")


class Series(NamedTuple):
    """One quantity, and the places among a sample's values that tell of it."""

    quantity: Quantity
    # None where samples are only counted.
    value: int | None
    # How many of the quantity's unit make one of the file's.
    factor: int
    counted: int | None
    # The count is of all objects, which the writer has estimated from its samples.
    counts_objects: bool = False
    # The count is shared, so it alone does not show that this quantity was sampled.
    borrows_count: bool = False


def series_of(types: Sequence[tuple[str, str] | None]) -> list[Series]:
    """`types` are names with their units, or None where those are lost. CPU time comes first."""
    declared = {place: (each[0], *unit_named(each[1])) for place, each in enumerate(types) if each}
    counts = {name: at for at, (name, unit, _) in declared.items() if unit is Unit.COUNT}
    series: list[Series] = []
    for place, (name, unit, factor) in declared.items():
        quantity = Quantity(_NAMES.get(unit, {}).get(name, name), unit)
        if any(each.quantity == quantity for each in series):
            quantity = Quantity(name, unit)
        if unit is Unit.COUNT or (unit is Unit.BYTES and quantity.metric is Metric.CPU):
            continue
        partner = next((each for each in _count_names(name) if each in counts), "")
        count = counts.get(partner)
        borrows = any(each.counted == count for each in series)
        series.append(Series(quantity, place, factor, count, partner.endswith("objects"), borrows))
    used = {place for each in series for place in (each.value, each.counted)}
    series += [
        Series(Quantity(name.removesuffix("-samples"), Unit.COUNT), None, 1, place)
        for place, (name, _, _) in declared.items()
        if place not in used
    ]
    return sorted(series, key=lambda each: each.quantity.name != "cpu-clock")


def _count_names(name: str) -> list[str]:
    others = [_AMOUNT_WORD.sub(word, name) for word in ("objects", "samples", "contentions")]
    return [f"{name}-samples", *others, *_SAMPLES]
