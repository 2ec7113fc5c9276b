"""Makes a long recording quick to analyse, for views that need no times."""

import numpy as np

from truestack.analysis.sharing import with_same_frames
from truestack.model.profile import SAMPLE, End, Profile

_WORTH_SUMMING = 100_000
_MOST_CELLS_FOR_A_SAMPLE = 8


def summed(profile: Profile) -> Profile:
    """One row for the whole samples of each thread and stack, where that saves time."""
    samples, nodes = profile.samples, len(profile.stack_frame)
    cells = len(profile.threads) * nodes
    if len(samples) < _WORTH_SUMMING or cells > _MOST_CELLS_FOR_A_SAMPLE * len(samples):
        return profile
    weights = samples["weight_ns"]
    apart = (samples["end"] != End.ROOT) | (samples["event"] != 0) | (weights == 0)
    cell = np.where(apart, cells, samples["thread"].astype(np.int64) * nodes + samples["stack"])
    counts = np.bincount(cell, samples["count"], cells + 1)[:cells]
    if counts.max() > np.iinfo(SAMPLE["count"]).max:
        return profile
    used = np.flatnonzero(counts)
    sums = np.zeros(len(used), SAMPLE)
    sums["thread"], sums["stack"] = np.divmod(used, nodes)
    sums["count"], sums["weight_ns"] = counts[used], np.bincount(cell, weights, cells + 1)[used]
    return with_same_frames(profile, samples=np.concatenate([sums, samples[apart]]))
