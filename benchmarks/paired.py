"""Compares commands on a machine whose speed wanders.

The alternatives, or *arms*, run in *rounds*: each arm once, in an order drawn anew. Runs of one
round meet much the same machine, so a ratio is only ever taken within a round. The estimate is the
20% trimmed mean of the logarithms of those ratios, which a few disturbed runs do not move, and its
interval is Tukey and McLaughlin's.

The stopping rule looks at the clock and at the width of the interval, and never at where the
interval lies. Stopping on a result that one likes would bias it.
"""

import math
import random
import time
from collections.abc import Callable, Mapping, Sequence
from statistics import NormalDist, fmean
from typing import NamedTuple, TypeVar

_T = TypeVar("_T")

# Two intervals this narrow, around 1.10 and 1.15, do not overlap.
WANTED_MARGIN = 0.025
# With fewer, an interval may be narrow by luck.
LEAST_ROUNDS_TO_STOP = 15

_LEAST_ROUNDS_FOR_INTERVAL = 3
_TRIMMED = 0.2
# The 97.5th percentile of Student's t, by degrees of freedom, where the series below is too rough.
_STUDENT = {2: 4.303, 3: 3.182, 4: 2.776}


class Estimate(NamedTuple):
    """`low` and `high` bound a 95% confidence interval. Too few rounds make them infinite."""

    value: float
    low: float
    high: float
    rounds: int

    @property
    def margin(self) -> float:
        return (self.high - self.low) / 2

    def text(self, digits: int = 2) -> str:
        if math.isinf(self.margin):
            return f"{self.value:.{digits}f} [no interval]"
        return f"{self.value:.{digits}f} [{self.low:.{digits}f}, {self.high:.{digits}f}]"

    def verdict(self, limit: float) -> str:
        """Whether the true value is at most `limit`."""
        return "met" if self.high <= limit else "missed" if self.low > limit else "undecided"


def typical(values: Sequence[float]) -> Estimate:
    """The trimmed mean of one figure from each round."""
    count, cut = len(values), int(_TRIMMED * len(values))
    kept = sorted(values)[cut : count - cut]
    middle = fmean(kept)
    if count < _LEAST_ROUNDS_FOR_INTERVAL:
        return Estimate(middle, -math.inf, math.inf, count)
    winsorized = [kept[0]] * cut + kept + [kept[-1]] * cut
    mean = fmean(winsorized)
    squares = sum((value - mean) ** 2 for value in winsorized)
    error = math.sqrt(squares / (len(kept) * (len(kept) - 1)))
    margin = _student(len(kept) - 1) * error
    return Estimate(middle, middle - margin, middle + margin, count)


def ratio(numerators: Sequence[float], denominators: Sequence[float]) -> Estimate:
    """Both have one figure from each round, in the order of the rounds."""
    logs = typical([math.log(a / b) for a, b in zip(numerators, denominators, strict=True)])
    return Estimate(math.exp(logs.value), math.exp(logs.low), math.exp(logs.high), logs.rounds)


def run_rounds(
    arms: Mapping[str, Callable[[], _T]],
    *,
    most: float = math.inf,
    seconds: float = math.inf,
    margin: Callable[[dict[str, list[_T]]], float] = lambda _: math.inf,
    clock: Callable[[], float] = time.monotonic,
) -> dict[str, list[_T]]:
    """Each arm's results, one for each round. There is at least one round.

    Stops after `most` rounds, when another would not fit into `seconds`, or when `margin` of the
    results so far is down to `WANTED_MARGIN`.
    """
    results: dict[str, list[_T]] = {name: [] for name in arms}
    started, rounds = clock(), 0
    while True:
        for name in random.sample(list(arms), len(arms)):
            results[name].append(arms[name]())
        rounds += 1
        if rounds >= most or (clock() - started) * (rounds + 1) / rounds > seconds:
            return results
        if rounds >= LEAST_ROUNDS_TO_STOP and margin(results) <= WANTED_MARGIN:
            return results


def _student(freedom: int) -> float:
    """Abramowitz and Stegun's series 26.7.5."""
    z = NormalDist().inv_cdf(0.975)
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
    )
    return _STUDENT.get(freedom) or sum(term / freedom**n for n, term in enumerate(terms))
