"""Tells steady growth from a cache that has filled, from warm-up and from the noise of sampling.

A leak gains about as much in each third of the time. A cache or a warm-up gains little in the last.
One array or Map grows in steps, ever larger and further apart, so its last third may be level.
Objects are sampled by size, so a number of bytes is `step` times a Poisson variable.
"""

import math
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

LEAST_READINGS = 4
# Of what each third would gain at a constant rate.
STEADY_PART = 0.5

_LEAST_GAIN = 1 << 20
# In standard deviations of the sampling error: for any change, and for that of the last third.
_CLEAR = 3
_CLEAR_LATE = 2.5
# Of the whole gain: a fall that large shows that the memory is given back.
_LARGEST_FALL = 0.3
# So many rises in a row are no chance, however small each is.
_RUN_OF_RISES = 5
# The factor of a step, as V8 grows an array by half and doubles a hash table; and the most by
# which the size may vary between two.
_LEAST_STEP, _MOST_STEP, _LEVEL = 1.3, 2.2, 1.1
# A step is overdue after this many times the wait that the one before foretells.
_PATIENCE = 1.15


class Trend(StrEnum):
    GROWING = "growing"
    # It grew, and then stopped or slowed down.
    LEVELLED = "levelled"
    # It ends higher than it began, but did not get there steadily.
    UNEVEN = "uneven"
    FLAT = "flat"
    SHRANK = "shrank"
    # There are too few readings.
    UNKNOWN = "unknown"


class Course(NamedTuple):
    trend: Trend
    # The two readings between which that holds, and the bytes gained from one to the other.
    start_ns: int
    end_ns: int
    gain: int
    # Where it grows in steps: by when the next would come.
    next_step_ns: int | None = None

    @property
    def bytes_per_second(self) -> float:
        return self.gain * 1e9 / ((self.end_ns - self.start_ns) or 1)


def course(
    times: NDArray[np.int64],
    sizes: NDArray[np.float64],
    step: float,
    allocated: NDArray[np.float64] | None = None,
) -> Course:
    """For one or more readings. `allocated` is what had been made in all, by the time of each."""
    trend, first = _trend(times, sizes, step, allocated), 0
    if sizes[-1] - sizes[0] >= _LEAST_GAIN and (steps := _steps(times, sizes)):
        return steps
    if trend is Trend.UNEVEN:
        # A server leaks only once requests come.
        onset = int(np.argmax(sizes > sizes[0])) - 1
        is_long = 3 * (times[-1] - times[onset]) >= times[-1] - times[0]
        made = None if allocated is None else allocated[onset:]
        if is_long and _trend(times[onset:], sizes[onset:], step, made) is Trend.GROWING:
            trend, first = Trend.GROWING, onset
    elif trend is Trend.GROWING:
        first = int(np.argmax(sizes > sizes[0])) - 1
    return Course(trend, int(times[first]), int(times[-1]), int(sizes[-1] - sizes[first]))


def _steps(times: NDArray[np.int64], sizes: NDArray[np.float64]) -> Course | None:
    """Growth up to the last of three or more steps, if the next is not overdue."""
    steps = np.flatnonzero((sizes[1:] >= _LEAST_STEP * sizes[:-1]) & (sizes[:-1] > 0)) + 1
    if len(steps) < 3:
        return None
    first, second, last = steps[-3:].tolist()
    stairs = sizes[first:second], sizes[second:last], sizes[last:]
    if len(stairs[1]) < 3 or any(each.max() > _LEVEL * each.min() for each in stairs):
        return None
    factor = sizes[last] / sizes[second]
    due = int(times[last] + _PATIENCE * factor * (times[last] - times[second - 1]))
    # A table that is loaded at once takes the same steps.
    is_long = 3 * (times[last] - times[steps[0]]) >= times[-1] - times[0]
    if factor > _MOST_STEP or times[-1] > due or not is_long or sizes[last] < sizes.max() / _LEVEL:
        return None
    start = int(np.argmax(sizes > sizes[0])) - 1
    gain = int(sizes[last] - sizes[start])
    return Course(Trend.GROWING, int(times[start]), int(times[last]), gain, due)


def _trend(
    times: NDArray[np.int64],
    sizes: NDArray[np.float64],
    step: float,
    allocated: NDArray[np.float64] | None,
) -> Trend:
    if len(times) < LEAST_READINGS:
        return Trend.UNKNOWN
    gain = sizes[-1] - sizes[0]
    if abs(gain) < max(_CLEAR * math.sqrt((sizes[0] + sizes[-1]) * step), _LEAST_GAIN):
        return Trend.FLAT
    if gain < 0:
        return Trend.SHRANK
    fall = (np.maximum.accumulate(sizes) - sizes).max()
    thirds = np.linspace(times[0], times[-1], 4)
    levels = np.interp(thirds, times, sizes)
    _, middle, late = np.diff(levels)
    least, rises = STEADY_PART * gain / 3, np.diff(sizes) > 0
    if late < least and fall <= max(
        _LARGEST_FALL * gain, _CLEAR * math.sqrt(2 * sizes.max() * step)
    ):
        return Trend.LEVELLED
    if min(middle, late) < least or fall > _LARGEST_FALL * gain or rises.sum() < LEAST_READINGS - 1:
        return Trend.UNEVEN
    # The error is that of the objects that came or went. Those that stayed add none.
    exchanged = levels[2] + levels[3]
    if allocated is not None:
        made = allocated[-1] - np.interp(thirds[2], times, allocated)
        exchanged = min(exchanged, max(2 * made - late, late))
    later = np.diff(sizes)[times[1:] > (times[0] + times[-1]) / 2]
    has_run = (later > 0).sum() >= _RUN_OF_RISES and not (later < 0).any()
    is_clear = has_run or late >= _CLEAR_LATE * math.sqrt(exchanged * step)
    return Trend.GROWING if is_clear else Trend.UNEVEN
