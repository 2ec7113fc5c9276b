"""Keeps the rows of a long window few, by making them coarser in time."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

MOST_ROWS = 1 << 16
# Such a pause may explain a stall, and so is never summed.
LONG_PAUSE_NS = 10_000_000
_FIRST_STEP_NS, _LAST_STEP_NS = 250_000_000, 1 << 50

_Thin = Callable[[NDArray[np.void], int], NDArray[np.void]]


class Rows:
    """Once there are too many, `thin` gets them all, with a step of time that doubles as needed."""

    def __init__(self, row: np.dtype[np.void], thin: _Thin, most: int = MOST_ROWS) -> None:
        self._thin, self._most = thin, most
        self._packed = np.zeros(0, row)
        self._new: list[tuple[int, ...]] = []
        self._step_ns = _FIRST_STEP_NS

    def add(self, row: tuple[int, ...]) -> None:
        self._new.append(row)
        if len(self._new) >= self._most // 8 and len(self._pack()) > self._most:
            self._packed = self._thin(self._packed, self._step_ns)
            # Rows that no step can thin, as of many short processes, must not coarsen the rest.
            if len(self._packed) > self._most // 2 + len(self._thin(self._packed, _LAST_STEP_NS)):
                self._step_ns = min(2 * self._step_ns, _LAST_STEP_NS)

    def take(self) -> NDArray[np.void]:
        rows, self._step_ns = self._pack(), _FIRST_STEP_NS
        self._packed = rows[:0].copy()
        return rows

    def _pack(self) -> NDArray[np.void]:
        self._packed = np.concatenate([self._packed, np.array(self._new, self._packed.dtype)])
        self._new = []
        return self._packed


def thinned_readings(rows: NDArray[np.void], step_ns: int) -> NDArray[np.void]:
    """Of each gauge in each step, the lowest reading, the highest and the last."""
    keep = np.zeros(len(rows), bool)
    series = [rows["time_ns"] // step_ns, rows["gauge"], rows["thread"]]
    order, starts = _groups(series, rows["bytes"])
    ends = np.append(starts[1:], len(rows)) - 1
    keep[order[starts]] = keep[order[ends]] = True
    keep[_groups(series, rows["time_ns"])[0][ends]] = True
    return rows.compress(keep)


def summed_collections(rows: NDArray[np.void], step_ns: int) -> NDArray[np.void]:
    """One row for a thread's short pauses of each kind in each step."""
    is_long = (rows["count"] == 1) & (rows["span_ns"] >= LONG_PAUSE_NS)
    long, short = rows.compress(is_long), rows.compress(~is_long)
    if not len(short):
        return long
    series = [short["time_ns"] // step_ns, short["kind"], short["exact"], short["thread"]]
    order, starts = _groups(series, short["time_ns"])
    short = short[order]
    sums = short[starts]
    for name, joined in ("span_ns", np.add), ("count", np.add), ("longest_ns", np.maximum):
        sums[name] = joined.reduceat(short[name], starts)
    latest = np.maximum.reduceat(short["time_ns"] + short["error_ns"], starts)
    sums["error_ns"] = latest - sums["time_ns"]
    return np.concatenate([long, sums])


def _groups(
    keys: list[NDArray[np.integer]], within: NDArray[np.integer]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """An order that puts rows with equal keys together, and where in it each group starts."""
    order = np.lexsort([within, *keys])
    differs = np.logical_or.reduce([np.diff(key[order]) != 0 for key in keys])
    return order, np.append(0, np.flatnonzero(differs) + 1)
