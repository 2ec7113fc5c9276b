"""Joins the rows that would outweigh a window's samples, and keeps their sums.

A recording has ten stretches a second for each thread, and each collection wakes a whole pool.
"""

import numpy as np
from numpy.typing import NDArray

from truestack.model.metrics import FOR_WORK
from truestack.model.profile import Profile
from truestack.model.wall_time import STATES, STRETCH

_STEP_NS = 1_000_000_000
# Of the busiest thread's time.
_BUSY_SHARE = 0.1


def with_joined_rests(profile: Profile) -> NDArray[np.void]:
    """All samples. A pool thread's brief waits for work are summed, by stack and second."""
    samples = profile.all_samples
    is_for_work = np.array([FOR_WORK in each for each in profile.label_sets], bool)
    rests = np.flatnonzero(is_for_work[samples["labels"]] & (samples["value"] < _STEP_NS))
    keys = [samples[name][rests] for name in ("thread", "stack", "end", "labels", "request")]
    keys.append(samples["time_ns"][rests] // _STEP_NS)
    _, firsts, group = np.unique(
        np.column_stack(keys), axis=0, return_index=True, return_inverse=True
    )
    joined = samples.copy()
    for name in ("value", "count"):
        joined[name][rests[firsts]] = np.bincount(group, samples[name][rests])
    return np.delete(joined, np.delete(rests, firsts))


def joined_stretches(stretches: NDArray[np.void], stalls: NDArray[np.void]) -> NDArray[np.void]:
    """Joins a thread's stretches of one second, or all if it hardly ran. Stalls part them."""
    times, spans, threads = stretches["time_ns"], stretches["span_ns"], stretches["thread"]
    busy_ns = np.bincount(threads, stretches["running_ns"] + stretches["queued_ns"])
    is_busy = (busy_ns >= _BUSY_SHARE * busy_ns.max(initial=0))[threads]
    # Rows that agree in these two overlap the same stalls.
    ended, begun = np.zeros((2, len(stretches)), np.int64)
    for thread in np.unique(stalls["thread"]):
        turns, own = stalls[stalls["thread"] == thread], threads == thread
        ended[own] = np.sort(turns["time_ns"] + turns["span_ns"]).searchsorted(times[own], "right")
        begun[own] = turns["time_ns"].searchsorted((times + spans)[own])
    steps = np.column_stack([times, spans]) // _STEP_NS * is_busy[:, None]
    keys = np.column_stack([threads, steps, ended, begun])
    _, firsts, group = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    joined = np.zeros(len(firsts), STRETCH)
    joined["time_ns"], joined["thread"] = times[firsts], threads[firsts]
    np.maximum.at(joined["span_ns"], group, times + spans - joined["time_ns"][group])
    for state in STATES:
        np.add.at(joined[f"{state}_ns"], group, stretches[f"{state}_ns"])
    return joined[np.argsort(firsts)]
