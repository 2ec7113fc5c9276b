"""The error of a difference between two sets of windows, from how the windows differ.

Windows are not independent. Those of one host share its hardware, its traffic and its JIT's
choices, and those of one time share the fleet's traffic. So each side is split twice, by host and
into blocks of time, and one part after another is left out (the jackknife). A part that is on both
sides leaves both at once, so what they have in common cancels.

Every array has a column for each quantity that is compared.
"""

from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
# For rows of amounts, what each row is to be divided by, such as the time that it took.
Size = Callable[[Floats], Floats]

# With fewer, the spread itself is too uncertain to be of use.
ENOUGH_HOSTS = 5
ENOUGH_BLOCKS = 4

_GREATEST_CORRELATION = 0.8
_LEAST_DEGREES = 2.0


class Parts(NamedTuple):
    """One side, with a row for each part. The rows of both sides are of the same parts."""

    amounts: Floats
    # The time for which each part was watched; 0 where the side has nothing of it.
    watched: Floats

    @property
    def number(self) -> int:
        return int(np.count_nonzero(self.watched))


class Variance(NamedTuple):
    values: Floats
    degrees_of_freedom: float


def between_hosts(
    sides: tuple[Parts, Parts], hosts: tuple[int, int], size: Size
) -> Variance | None:
    """A part is a host or a group of them. None if neither side has enough."""
    few, many = sorted((0, 1), key=hosts.__getitem__)
    if min(hosts[many], sides[many].number) < ENOUGH_HOSTS:
        return None
    shifts = _shifts(sides, size)
    found = ((shifts[1] - shifts[0]) ** 2).sum(axis=0)
    if hosts[few] >= ENOUGH_HOSTS and 2 * hosts[few] >= hosts[many]:
        return Variance(found, _degrees_of_freedom(sides))
    # A few canaries say little of their own spread, but they are hosts like the others.
    borrowed = (shifts[many] ** 2).sum(axis=0) * (1 + hosts[many] / hosts[few])
    return Variance(np.maximum(found, borrowed), sides[many].number - 1)


def between_times(
    sides: tuple[Parts, Parts], size: Size, sampling: Floats, typical: Floats
) -> Variance | None:
    """The parts are in order of time. `typical` weighs the columns that show how time goes."""
    blocks = min(side.number for side in sides)
    if blocks < ENOUGH_BLOCKS:
        return None
    before, after = _shifts(sides, size)
    shifts = (after - before)[(sides[0].watched + sides[1].watched) > 0]
    found = (shifts**2).sum(axis=0)
    # One quantity has too few blocks to show how far neighbours resemble each other; all do.
    alike = (shifts[1:] * shifts[:-1]).sum(axis=0) / np.where(found, found, 1)
    seen = float(alike @ typical / (typical.sum() or 1))
    # What is seen around a short series' own mean is too low by about (1 + 3 r) / n.
    correlation = np.clip((seen * blocks + 1) / (blocks - 3), 0, _GREATEST_CORRELATION)
    # Sampling has no memory, so only what exceeds it is widened.
    widened = found + np.maximum(found - sampling, 0) * 2 * correlation / (1 - correlation)
    return Variance(widened, _degrees_of_freedom(sides))


def errors(sampling: Floats, spreads: list[Variance], risks: Floats) -> Floats:
    """Half the width of each interval. Every spread includes the variance of `sampling`."""
    variance = sampling + sum(np.maximum(each.values - sampling, 0) for each in spreads)
    # Welch and Satterthwaite's degrees of freedom for a sum.
    doubt = sum(each.values**2 / each.degrees_of_freedom for each in spreads)
    degrees = np.clip(variance**2 / np.maximum(doubt, np.finfo(float).eps), _LEAST_DEGREES, 1e6)
    found: Floats = student_quantile(risks / 2, degrees) * np.sqrt(variance)
    return found


def student_quantile(tails: Floats, degrees: Floats) -> Floats:
    """What Student's t exceeds with each chance, by Peizer and Pratt's approximation."""
    normal = np.array([NormalDist().inv_cdf(max(tail, 1e-15)) for tail in tails.tolist()])
    exponent = normal**2 * (degrees - 5 / 6) / (degrees - 2 / 3 + 0.1 / degrees) ** 2
    found: Floats = np.sqrt(degrees * np.expm1(exponent))
    return found


def _shifts(sides: tuple[Parts, Parts], size: Size) -> list[Floats]:
    """For each side and part, how its absence moves the amounts at the earlier side's size."""
    unit = size(sides[0].amounts.sum(axis=0, keepdims=True))
    found = []
    for side in sides:
        shifts, present = np.zeros_like(side.amounts), side.watched > 0
        if side.number > 1:
            rest = side.amounts.sum(axis=0) - side.amounts[present]
            sizes = size(rest)
            values = rest * (unit / np.where(sizes > 0, sizes, np.inf))[:, None]
            shifts[present] = (values - values.mean(axis=0)) * np.sqrt(1 - 1 / side.number)
        found.append(shifts)
    return found


def _degrees_of_freedom(sides: tuple[Parts, Parts]) -> float:
    """Parts of unequal size count as fewer, and each mean that was taken costs one."""
    before, after = (side.watched / side.watched.sum() for side in sides)
    weights = before**2 + after**2
    means = 2 - np.minimum(before, after).sum()
    return max(float(weights.sum() ** 2 / (weights**2).sum() - means), 1.0)
