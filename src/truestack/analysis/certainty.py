"""How many stacks are whole and how many are sure, and why the others are not."""

from typing import NamedTuple

import numpy as np

from truestack.analysis.nodes import by_state, lookup
from truestack.model.passes import nearest
from truestack.model.profile import End, Profile

# With fewer, shares are rough.
FEW_SAMPLES = 100


class Certainty(NamedTuple):
    """Shares are of all samples, and None when there are none."""

    samples: int
    complete: float | None
    sure: float | None
    # Numbers of samples, commonest reason first. A whole stack counts under its innermost doubt.
    ends: dict[End, int]
    doubts: dict[str, int]


def certainty(profile: Profile) -> Certainty:
    """Give it the profile before folding, which drops unsure frames along with the others."""
    counts, ends = profile.samples["count"], profile.samples["end"]
    total = int(counts.sum())
    reasons: dict[str | None, int] = {None: 0}
    of_node = by_state(
        profile, lambda each: reasons.setdefault(each.unsure, len(reasons)), np.int32
    )
    whole = ends == End.ROOT
    doubted = nearest(profile.stack_parent, of_node > 0)[profile.samples["stack"][whole]]
    by_reason = np.bincount(lookup(of_node, doubted, 0), counts[whole], len(reasons))
    by_end = np.bincount(ends, counts, len(End))
    names = list(reasons)
    return Certainty(
        total,
        float(by_end[End.ROOT] / total) if total else None,
        float(by_reason[0] / total) if total else None,
        {End(end): int(by_end[end]) for end in np.argsort(-by_end) if end and by_end[end]},
        {names[i] or "": int(by_reason[i]) for i in np.argsort(-by_reason) if i and by_reason[i]},
    )
