"""Judges the changes between two sets of windows, given as amounts by function and by part.

Hosts differ in speed and load by far more than the changes that matter, but those move all of a
host's functions together. So functions are compared *for equal work*: each side is divided by the
size of its typical function. Only the whole is compared by the time that was watched.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.noise import (
    DEFAULT_NOISE,
    FUNCTIONS_FOR_A_DRIFT,
    RISK,
    Change,
    Verdict,
    risks_of,
)
from truestack.analysis.spread import Floats, Parts, Size, between_hosts, between_times, errors

# Among enough hosts, the spread includes what each one's JIT and collector chose to do.
NOISE_AMONG_HOSTS = 0.01

_SAMPLES_FOR_A_RATIO = 20
# More samples than this make a function no steadier, since its own noise is about 2%.
_SAMPLES_OF_A_STEADY_FUNCTION = 2500
# The last two columns.
_WHOLE, _WATCHED = -2, -1


class Sums(NamedTuple):
    """One side, split in one way. Both sides have the same parts, and the same functions."""

    # By part; function; self or total.
    functions: Floats
    # By part.
    whole: Floats
    watched: Floats

    def as_parts(self) -> Parts:
        columns = [self.functions[:, :, 0], self.functions[:, :, 1], self.whole, self.watched]
        return Parts(np.column_stack(columns), self.watched)


class WindowChanges(NamedTuple):
    # The later side is multiplied by `per_time` here, and by `scale` in the functions.
    overall: Change
    per_time: float
    scale: float
    # Without enough functions to tell the typical one, `scale` is `per_time`.
    for_equal_work: bool
    # Of self and of total amounts.
    functions: list[tuple[Change, Change]]
    noise: float
    has_spread_of_hosts: bool
    has_spread_of_times: bool


def window_changes(
    by_host: tuple[Sums, Sums],
    by_time: tuple[Sums, Sums] | None,
    *,
    hosts: tuple[int, int],
    steps: tuple[float, float],
    noise: float | None = None,
    shares: bool = False,
) -> WindowChanges:
    """`steps` are the amounts for which one sample stands."""
    of_hosts = by_host[0].as_parts(), by_host[1].as_parts()
    of_times = by_time and (by_time[0].as_parts(), by_time[1].as_parts())
    sums = np.array([side.amounts.sum(axis=0) for side in of_hosts])
    count = by_host[0].functions.shape[1]
    steadiness = np.zeros(sums.shape[1])
    steadiness[:count] = _steadiness(sums[:, :count], steps)
    typical = steadiness if steadiness.any() else sums[0] * (np.arange(len(steadiness)) < count)
    risks = np.full(sums.shape[1], RISK)
    amounts = np.stack([side.functions.sum(axis=0) for side in by_host], axis=2)
    risks[:_WHOLE] = risks_of(amounts).T.ravel()

    def measure(size: Size) -> _Measure:
        earlier, later = size(sums)
        scale = float(earlier / later)
        before, after, step = sums[0], sums[1] * scale, steps[1] * scale
        # A side that saw nothing shows no variance, but would have it if nothing changed.
        sampling = np.maximum(before * steps[0] + after * step, before * step + after * steps[0])
        spreads = (
            between_hosts(of_hosts, hosts, size),
            of_times and between_times(of_times, size, sampling, typical),
        )
        error = errors(sampling, [each for each in spreads if each], risks)
        return _Measure(scale, before, after, error, bool(spreads[0]), bool(spreads[1]))

    by_clock = by_work = measure(lambda rows: rows[:, _WATCHED])
    if shares:
        by_work = measure(lambda rows: rows[:, _WHOLE])
    elif steadiness.any():
        by_work = measure(_typical_size(sums, steadiness, min(steps)))
    if noise is None:
        noise = NOISE_AMONG_HOSTS if by_work.of_hosts else DEFAULT_NOISE
    changes = [by_work.change(column, noise) for column in range(2 * count)]
    if not shares:
        for column in np.flatnonzero(_follows_the_clock(by_clock, by_work)[:_WHOLE]).tolist():
            changes[column] = changes[column]._replace(verdict=Verdict.UNCLEAR)
    overall = (by_work if shares else by_clock).change(_WHOLE, noise)
    return WindowChanges(
        overall=overall,
        per_time=by_clock.scale,
        scale=by_work.scale,
        for_equal_work=by_work is not by_clock and not shares,
        functions=list(zip(changes[:count], changes[count:], strict=True)),
        noise=noise,
        has_spread_of_hosts=by_work.of_hosts,
        has_spread_of_times=by_work.of_times,
    )


class _Measure(NamedTuple):
    """Every column, with the later side multiplied by `scale`."""

    scale: float
    before: Floats
    after: Floats
    error: Floats
    of_hosts: bool
    of_times: bool

    def change(self, column: int, noise: float) -> Change:
        before, after, error = (
            float(each[column]) for each in (self.before, self.after, self.error)
        )
        verdict = Verdict.UNCLEAR
        if abs(after - before) > math.hypot(error, noise * min(before, after)):
            verdict = Verdict.SLOWER if after > before else Verdict.FASTER
        return Change(before, after, error, verdict)


def _steadiness(own: Floats, steps: tuple[float, float]) -> Floats:
    """How much each function's ratio says of the typical one. All 0 if too few say anything."""
    counts = (own / np.array([each or np.inf for each in steps])[:, None]).min(axis=0)
    weights = counts / (1 + counts / _SAMPLES_OF_A_STEADY_FUNCTION)
    weights[counts < _SAMPLES_FOR_A_RATIO] = 0
    if np.count_nonzero(weights) < FUNCTIONS_FOR_A_DRIFT:
        return np.zeros(len(weights))
    # The one or two that dominate a program may be the very ones that changed.
    capped: Floats = np.minimum(weights, np.sort(weights)[-FUNCTIONS_FOR_A_DRIFT])
    return capped


def _typical_size(sums: Floats, steadiness: Floats, least: float) -> Size:
    """The geometric mean of the functions whose ratios are the middle half, by steadiness."""
    columns = np.flatnonzero(steadiness)
    columns = columns[np.argsort(sums[1, columns] / sums[0, columns])]
    edges = np.cumsum([0, *steadiness[columns]]) / steadiness.sum()
    weights = 2 * np.diff(np.clip(edges, 0.25, 0.75))
    return lambda rows: np.exp(np.log(np.maximum(rows[:, columns], least)) @ weights)


def _follows_the_clock(by_clock: _Measure, by_work: _Measure) -> NDArray[np.bool_]:
    """What a timer runs takes the same time under any load, and so more of it for equal work."""
    in_time, in_work = (abs(each.after - each.before) for each in (by_clock, by_work))
    is_steady = by_clock.error <= 2 * by_work.error
    found: NDArray[np.bool_] = is_steady & (in_time < np.minimum(by_clock.error, in_work / 2))
    return found
