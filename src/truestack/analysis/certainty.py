"""How many stacks are whole and how many are sure, and why the others are not."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.nodes import by_state, lookup
from truestack.analysis.sharing import per_profile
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


def certainty(profile: Profile) -> Certainty:
    """Give it the profile before folding, which drops unsure frames along with the others."""
    counts = profile.samples["count"]
    total, (_, ends, doubts) = int(counts.sum()), _tally(profile, counts)
    weights = _weights(profile)
    sure, cut, _ = _tally(profile, weights)
    whole = int(weights.sum())
    complete = (whole - sum(cut.values())) / whole if total else None
    return Certainty(total, complete, sure / whole if total else None, ends, doubts)


def reason_shares(profile: Profile) -> tuple[dict[End, float], dict[str, float]]:
    """The `ends` and `doubts` of `certainty`, as shares."""
    weights = _weights(profile)
    whole, (_, ends, doubts) = int(weights.sum()), _tally(profile, weights)
    return {k: n / whole for k, n in ends.items()}, {k: n / whole for k, n in doubts.items()}


def _weights(profile: Profile) -> NDArray[np.integer]:
    values = profile.samples["value"]
    return values if profile.metric in WAITS and values.any() else profile.samples["count"]


@per_profile
def _doubts(profile: Profile) -> tuple[list[str | None], NDArray[np.int32]]:
    """The reasons, of which the first is None, and the index of each sample's innermost."""
    reasons: dict[str | None, int] = {None: 0}
    of_node = by_state(
        profile, lambda each: reasons.setdefault(each.unsure, len(reasons)), np.int32
    )
    doubted = nearest(profile.stack_parent, of_node > 0)[profile.samples["stack"]]
    return list(reasons), lookup(of_node, doubted, 0)


def _tally(
    profile: Profile, weights: NDArray[np.integer]
) -> tuple[int, dict[End, int], dict[str, int]]:
    """The weight that is sure, and the rest by its reason."""
    ends, (names, doubts) = profile.samples["end"], _doubts(profile)
    by_reason = np.bincount(doubts, weights * (ends == End.ROOT), len(names))
    by_end = np.bincount(ends, weights, len(End))
    return (
        int(by_reason[0]),
        {End(end): int(by_end[end]) for end in np.argsort(-by_end) if end and by_end[end]},
        {names[i] or "": int(by_reason[i]) for i in np.argsort(-by_reason) if i and by_reason[i]},
    )
