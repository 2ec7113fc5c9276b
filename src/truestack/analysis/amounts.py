"""How much samples count for: always a number of them, and a time where the source gives one."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.sharing import per_profile
from truestack.model.profile import Profile

# A few samples may have no duration in a timed profile, such as the last of a .cpuprofile.
_TIMED_SHARE = 0.5


class Amount(NamedTuple):
    samples: int = 0
    # What views rank and share by: nanoseconds if the profile `is_timed`, else samples again.
    weight: float = 0.0


@per_profile
def is_timed(profile: Profile) -> bool:
    counts = profile.samples["count"]
    timed = counts[profile.samples["weight_ns"] > 0].sum()
    return bool(timed and timed >= _TIMED_SHARE * counts.sum())


@per_profile
def sample_amounts(profile: Profile) -> NDArray[np.float64]:
    """A row for each sample, with the fields of `Amount` as its columns."""
    weight = profile.samples["weight_ns" if is_timed(profile) else "count"]
    return np.array([profile.samples["count"], weight], np.float64).T


def sum_by(groups: NDArray[Any], amounts: NDArray[np.float64], size: int) -> NDArray[np.float64]:
    """Adds up rows of amounts into `size` rows, by group."""
    sums = [np.bincount(groups, column, size) for column in amounts.T]
    return np.array(sums, np.float64).T


def as_amount(row: NDArray[np.float64]) -> Amount:
    return Amount(int(row[0]), float(row[1]))


def whole_amount(profile: Profile) -> Amount:
    return as_amount(sample_amounts(profile).sum(axis=0))


def ranked(amounts: NDArray[np.float64]) -> list[tuple[int, Amount]]:
    """The rows that have samples, heaviest first, each with its index."""
    order = np.argsort(-amounts[:, 1], kind="stable")
    order = order[amounts[order, 0] > 0]
    rows = zip(order.tolist(), amounts[order].tolist(), strict=True)
    return [(index, Amount(int(samples), weight)) for index, (samples, weight) in rows]
