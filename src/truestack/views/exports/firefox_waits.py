"""Waits as the Firefox Profiler's samples, which have a moment and a weight but no length."""

import numpy as np
from numpy.typing import NDArray

_MILLISECOND = 1_000_000
# Cutting adds about so many samples at most.
_PIECES = 200_000
_NO_STACK = -1


def piece_ns(waits: NDArray[np.void]) -> int:
    """The longest time for which one sample stands, in whole milliseconds."""
    return max(-(-int(waits["value"].sum()) // (_PIECES * _MILLISECOND)), 1) * _MILLISECOND


def wait_columns(waits: NDArray[np.void], longest_ns: int) -> dict[str, object]:
    """Cuts one thread's waits into pieces, so that any range in the viewer has its part of each.

    The viewer draws a sample until the next, so a pause starts and ends with an empty one.
    """
    pieces = np.maximum(-(-waits["value"] // longest_ns), 1)
    wait = np.repeat(np.arange(len(waits)), pieces)
    offsets = (np.arange(len(wait)) - (np.cumsum(pieces) - pieces)[wait]) * longest_ns
    reached = np.maximum.accumulate(waits["time_ns"] + waits["value"])[:-1]
    resumed = waits["time_ns"][1:]
    paused = resumed - reached > longest_ns
    edges = np.concatenate([reached[paused], resumed[paused] - longest_ns])

    times = np.concatenate([waits["time_ns"][wait] + offsets, edges])
    lengths = np.minimum(waits["value"][wait] - offsets, longest_ns)
    weights = np.concatenate([lengths, np.zeros_like(edges)])
    stacks = np.concatenate([waits["stack"][wait], np.full(len(edges), _NO_STACK)])
    order = np.argsort(times, kind="stable")
    return {
        "length": len(order),
        "stack": [None if each == _NO_STACK else each for each in stacks[order].tolist()],
        "time": (times[order] / 1e6).tolist(),
        "weight": (weights[order] / 1e6).tolist(),
        "weightType": "tracing-ms",
    }
