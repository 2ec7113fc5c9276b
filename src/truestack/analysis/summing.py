"""Makes a long recording quick to analyse, for views that need no times."""

import numpy as np

from truestack.analysis.sharing import with_same_frames
from truestack.model.metrics import Metric
from truestack.model.profile import SAMPLE, End, Profile

_WORTH_SUMMING = 100_000
_MOST_CELLS_FOR_A_SAMPLE = 8


def summed(profile: Profile) -> Profile:
    """One row for the whole samples of each thread, labels and stack, where that saves time."""
    samples, nodes = profile.samples, len(profile.stack_frame)
    # Retained memory is one reading already, which its time identifies.
    if len(samples) < _WORTH_SUMMING or profile.metric is Metric.RETAINED:
        return profile
    sets, threads = len(profile.label_sets), samples["thread"].astype(np.int64)
    if sets == 1:
        tracks, track = np.arange(len(profile.threads)), threads
    else:
        tracks, track = np.unique(threads * sets + samples["labels"], return_inverse=True)
    cells = len(tracks) * nodes
    if cells > _MOST_CELLS_FOR_A_SAMPLE * len(samples):
        return profile
    values = samples["value"]
    apart = (samples["end"] != End.ROOT) | (samples["event"] != 0) | (values == 0)
    apart |= samples["request"] != 0
    cell = np.where(apart, cells, track * nodes + samples["stack"])
    counts = np.bincount(cell, samples["count"], cells + 1)[:cells]
    if counts.max() > np.iinfo(SAMPLE["count"]).max:
        return profile
    used = np.flatnonzero(counts)
    sums = np.zeros(len(used), SAMPLE)
    sums["metric"], sums["stack"] = profile.metric, used % nodes
    sums["thread"], sums["labels"] = np.divmod(tracks[used // nodes], sets)
    sums["count"], sums["value"] = counts[used], np.bincount(cell, values, cells + 1)[used]
    return with_same_frames(profile, samples=np.concatenate([sums, samples[apart]]))
