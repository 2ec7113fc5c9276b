"""Decides whether two amounts of time differ by more than two runs of one program would.

Three things separate such runs: which moments were sampled, what the JIT and the collector chose
to do, and how fast the machine was. The first follows from the number of samples. The second is
an allowance, in proportion to a function's time. The third shows as a drift that most functions
share.
"""

import math
from collections.abc import Iterable
from enum import StrEnum
from statistics import NormalDist, median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

CONFIDENCE = 0.95
RISK = 1 - CONFIDENCE
DEFAULT_NOISE = 0.1
# No more than this ratio is put down to the machine.
GREATEST_DRIFT = 1.5
# The allowance is this much wider for a change of the whole run that no function accounts for.
UNEXPLAINED_FACTOR = 2

# A ratio of fewer samples says little, and fewer functions than this may all have been changed.
_SAMPLES_FOR_A_RATIO = 20
FUNCTIONS_FOR_A_DRIFT = 5
_DEVIATIONS_OF_A_RATIO = 2


class Verdict(StrEnum):
    # Of memory, these two mean more and less.
    SLOWER = "slower"
    FASTER = "faster"
    # No difference was shown, which does not show that there is none.
    UNCLEAR = "unclear"


class Change(NamedTuple):
    """Amounts are in the unit of their `Difference`."""

    before: float
    after: float
    # Half the width of the interval around `delta`: of sampling alone, or of the spread of windows.
    error: float
    verdict: Verdict

    @property
    def delta(self) -> float:
        return self.after - self.before

    @property
    def relative(self) -> float | None:
        return self.delta / self.before if self.before else None


class Judge(NamedTuple):
    # The amount for which one sample stands.
    step_before: float
    step_after: float
    # The share of its time by which a function may differ between equal runs.
    noise: float
    # The chance that sampling alone exceeds the error.
    risk: float = RISK
    # The ratio of after to before that may be the machine's doing.
    drift: float = 1.0
    # A change no greater than this is noise, however small the function.
    floor: float = 0.0
    # How many times its sampling error a change must be.
    caution: float = 1.0

    def change(self, before: float, after: float) -> Change:
        verdict = Verdict.UNCLEAR
        if self._beyond_noise(before * min(max(self.drift, 1), GREATEST_DRIFT), after) > 0:
            verdict = Verdict.SLOWER
        elif self._beyond_noise(before * max(min(self.drift, 1), 1 / GREATEST_DRIFT), after) < 0:
            verdict = Verdict.FASTER
        return Change(before, after, self._sampling_error(before, after), verdict)

    def shared_drift(self, amounts: Iterable[tuple[float, float]]) -> float:
        """The ratio by which the typical function changed, or 1 if too few are well measured."""
        ratios = [
            after / before
            for before, after in amounts
            if before and after
            if before / self.step_before + after / self.step_after >= _SAMPLES_FOR_A_RATIO
        ]
        return median(ratios) if len(ratios) >= FUNCTIONS_FOR_A_DRIFT else 1.0

    def drift_allowed_by(self, before: float, after: float) -> float:
        """As much of the drift as some code that took these amounts can have had."""
        counts = before / self.step_before, after / self.step_after
        if min(counts) < _SAMPLES_FOR_A_RATIO:
            return self.drift
        margin = math.exp(_DEVIATIONS_OF_A_RATIO * math.sqrt(1 / counts[0] + 1 / counts[1]))
        if self.drift < 1:
            return min(max(self.drift, after / before / margin), 1)
        return max(min(self.drift, after / before * margin), 1)

    def _beyond_noise(self, expected: float, found: float) -> float:
        margin = math.hypot(
            self.caution * self._sampling_error(expected, found), self.noise * min(expected, found)
        )
        return found - expected if abs(found - expected) > max(margin, self.floor) else 0

    def _sampling_error(self, before: float, after: float) -> float:
        """Treats sample counts as Poisson variables."""
        if not before and not after:
            return 0.0
        steps = self.step_before, self.step_after
        as_found = before * steps[0] + after * steps[1]
        # A slow sampler that saw nothing shows no variance, but would have it if nothing changed.
        if_equal = before * steps[1] + after * steps[0]
        deviations = -NormalDist().inv_cdf(self.risk / 2)
        return deviations * math.sqrt(max(as_found, if_equal))


def risks_of(amounts: NDArray[np.float64]) -> NDArray[np.float64]:
    """Divides the chance of a false alarm among all the changes, in proportion to their time.

    `amounts` are by function; self or total; side.
    Equal parts would spend nearly all of it on the hundreds of functions with a sample or two.
    """
    times = amounts.sum(axis=2)
    risks: NDArray[np.float64] = RISK / 2 * times / np.maximum(times.sum(axis=0), 1)
    return risks
