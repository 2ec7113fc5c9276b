"""Collections as the samples show them, for the times in which no counter was read."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from truestack.model.builder import ProfileBuilder
from truestack.model.memory import COLLECTION, Collection
from truestack.model.metrics import Metric
from truestack.model.passes import nearest
from truestack.runtimes.v8.owners import COLLECTS_ALL, COLLECTS_YOUNG, PAUSES_TO_COLLECT

# Within one pause, a thread may wait this long for a CPU or for the collector's other threads.
_LONGEST_GAP_NS = 50_000_000


def estimated_collections(
    builder: ProfileBuilder, counted: Mapping[int, tuple[int, int]]
) -> NDArray[np.void]:
    """A thread's consecutive samples in one call of the collector are taken for one pause.

    `counted` has, by thread, the times between which none is wanted.
    """
    parents, frames = builder.stacks.parents, builder.stacks.frames
    names = [frame.function.name for frame in builder.frames]
    call, young, whole = (
        nearest(parents, np.array([bool(pattern.match(x)) for x in names], bool)[frames])
        for pattern in (PAUSES_TO_COLLECT, COLLECTS_YOUNG, COLLECTS_ALL)
    )
    if not (call >= 0).any():
        return np.zeros(0, COLLECTION)
    samples = builder.all_samples()
    is_cpu, threads = samples["metric"] == Metric.CPU, samples["thread"]
    in_call = is_cpu & (call[samples["stack"]] >= 0)
    bounds = np.zeros((len(builder.threads), 2), np.int64)
    for thread, times in counted.items():
        bounds[thread] = times
    uncounted = (samples["time_ns"] < bounds[threads, 0]) | (
        samples["time_ns"] > bounds[threads, 1]
    )
    samples = samples.compress(is_cpu & uncounted & np.isin(threads, threads[in_call & uncounted]))
    if not len(samples):
        return np.zeros(0, COLLECTION)
    samples = samples[np.lexsort((samples["time_ns"], samples["thread"]))]
    time, value, nodes = samples["time_ns"], samples["value"], samples["stack"]
    breaks = (np.diff(call[nodes]) != 0) | (np.diff(samples["thread"]) != 0)
    breaks |= np.diff(time) > value[1:] + _LONGEST_GAP_NS
    firsts = np.append(0, np.flatnonzero(breaks) + 1)
    lasts = np.append(firsts[1:], len(samples)) - 1
    kinds = np.select([whole >= 0, young >= 0], [Collection.MAJOR, Collection.MINOR])[nodes]

    rows = np.zeros(len(firsts), COLLECTION)
    rows["thread"], rows["count"] = samples["thread"][firsts], 1
    rows["kind"] = np.maximum.reduceat(kinds, firsts)
    rows["longest_ns"] = time[lasts] - time[firsts]
    rows["span_ns"], rows["error_ns"] = rows["longest_ns"] + value[firsts], value[firsts]
    rows["time_ns"] = time[firsts] - value[firsts] // 2
    return rows.compress(call[nodes[firsts]] >= 0)
