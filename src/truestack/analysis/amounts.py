"""How much samples count for: always a number of them, and a value where the source gives one."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.sharing import per_profile
from truestack.formats.perf_event_names import measure_of
from truestack.model.metrics import Measure, Metric, Unit
from truestack.model.profile import Profile, Run

_INTERVALS_OF_A_SURE_SAMPLE = 4


class Amount(NamedTuple):
    samples: int = 0
    # What views rank and share by, in the unit that `unit_of` gives for the profile.
    weight: float = 0.0


def measure(run: Run, event: int) -> Measure:
    """An event that was never declared is taken to be in CPU time's own unit."""
    name = run.events[event]
    return run.measures.get(name) or measure_of(name, timed=True)


@per_profile
def unit_of(profile: Profile) -> Unit:
    """Of the profile's metric, or of its first event. Samples without values are only counted."""
    samples = profile.samples
    has_values = samples["value"].any()
    if profile.metric is not Metric.CPU:
        return profile.metric.unit if has_values or not len(samples) else Unit.COUNT
    return measure(profile.run, samples["event"].min()).unit if has_values else Unit.COUNT


def is_timed(profile: Profile) -> bool:
    return unit_of(profile) is Unit.NANOSECONDS


def is_cpu_time(profile: Profile) -> bool:
    return profile.metric is Metric.CPU and is_timed(profile)


@per_profile
def sample_amounts(profile: Profile) -> NDArray[np.float64]:
    """A row for each sample, with the fields of `Amount` as its columns."""
    weight = profile.samples["count" if unit_of(profile) is Unit.COUNT else "value"]
    return np.array([profile.samples["count"], weight], np.float64).T


def largest_step(rows: NDArray[np.void]) -> float:
    """An object far above the sampling interval is always seen, so its size adds no more error."""
    each = (rows["value"] / np.maximum(rows["count"], 1))[rows["value"] > 0]
    return _INTERVALS_OF_A_SURE_SAMPLE * float(np.median(each)) if len(each) else 0.0


def byte_step(rows: NDArray[np.void], largest: float) -> float:
    """The variance that sampling gives the sum of these rows, for each of its bytes."""
    if not rows["value"].any():
        return 0.0
    steps = np.minimum(rows["value"] / np.maximum(rows["count"], 1), largest)
    return float(np.average(steps, weights=rows["value"]))


def sum_by(groups: NDArray[Any], amounts: NDArray[np.float64], size: int) -> NDArray[np.float64]:
    """Adds up rows of amounts into `size` rows, by group."""
    sums = [np.bincount(groups, column, size) for column in amounts.T]
    return np.array(sums, np.float64).T


def as_amount(row: NDArray[np.float64]) -> Amount:
    return Amount(int(row[0]), float(row[1]))


def whole_amount(profile: Profile) -> Amount:
    return as_amount(sample_amounts(profile).sum(axis=0))


def ranked(amounts: NDArray[np.float64]) -> list[tuple[int, Amount]]:
    """The rows that have samples, heaviest first, each with its index."""
    order = np.argsort(-amounts[:, 1], kind="stable")
    order = order[amounts[order, 0] > 0]
    rows = zip(order.tolist(), amounts[order].tolist(), strict=True)
    return [(index, Amount(int(samples), weight)) for index, (samples, weight) in rows]
