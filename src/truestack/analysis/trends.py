"""Tells steady growth from a cache that has filled, from warm-up and from the noise of sampling.

A leak gains about as much in each third of the time. A cache or a warm-up gains little in the last.
Objects are sampled by size, so a number of bytes is `step` times a Poisson variable.
"""

import math
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

LEAST_READINGS = 4

_LEAST_GAIN = 1 << 20
# In standard deviations of the sampling error: for any change, and for that of the last third.
_CLEAR = 3
_CLEAR_LATE = 2.5
# Of what each third would gain at a constant rate.
_STEADY_PART = 0.5
# Of the whole gain: a fall that large shows that the memory is given back.
_LARGEST_FALL = 0.3
# So many rises in a row are no chance, however small each is.
_RUN_OF_RISES = 5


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
    least, rises = _STEADY_PART * gain / 3, np.diff(sizes) > 0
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
