"""How many stacks are whole and how many are sure, and why the others are not."""

from typing import NamedTuple

import numpy as np

from truestack.analysis.nodes import by_state, lookup
from truestack.analysis.spans import WAITS
from truestack.model.passes import nearest
from truestack.model.profile import End, Profile

# With fewer, shares are rough.
FEW_SAMPLES = 100


class Certainty(NamedTuple):
    """Shares are of all samples, and None when there are none. Of waits, they are of the time."""

    samples: int
    complete: float | None
    sure: float | None
    # Numbers of samples, commonest reason first. A whole stack counts under its innermost doubt.
    ends: dict[End, int]
    doubts: dict[str, int]
    # For each of those reasons.
    shares: dict[End | str, float]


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
    doubts, names = lookup(of_node, doubted, 0), [each or "" for each in reasons]
    by_reason = np.bincount(doubts, counts[whole], len(reasons))
    by_end = np.bincount(ends, counts, len(End))
    values = profile.samples["value"]
    weights = values if profile.metric in WAITS and values.any() else counts
    end_shares = np.bincount(ends, weights, len(End)) / max(weights.sum(), 1)
    doubt_shares = np.bincount(doubts, weights[whole], len(reasons)) / max(weights.sum(), 1)
    shares: dict[End | str, float] = dict(zip(End, end_shares.tolist(), strict=True))
    shares.update(zip(names, doubt_shares.tolist(), strict=True))
    return Certainty(
        total,
        shares[End.ROOT] if total else None,
        float(doubt_shares[0]) if total else None,
        {End(end): int(by_end[end]) for end in np.argsort(-by_end) if end and by_end[end]},
        {names[i]: int(by_reason[i]) for i in np.argsort(-by_reason) if i and by_reason[i]},
        shares,
    )
