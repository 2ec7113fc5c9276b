"""Two profiles side by side: what of each can be compared, and each function's amounts in both."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.amounts import (
    Amount,
    byte_step,
    is_timed,
    largest_step,
    sample_amounts,
    unit_of,
    whole_amount,
)
from truestack.analysis.doubts import unsure_shares
from truestack.analysis.folding import fold_internals
from truestack.analysis.hotspots import hotspots
from truestack.analysis.matching.functions import match_functions
from truestack.analysis.overhead import profiler_samples
from truestack.analysis.owners import idle_samples
from truestack.analysis.selection import event_counts, with_samples
from truestack.analysis.spans import WAITS
from truestack.analysis.totals import FunctionTotal, function_totals
from truestack.errors import TruestackError
from truestack.model.frames import Function
from truestack.model.metrics import Metric, Unit
from truestack.model.profile import Profile

# A wait is timed, not sampled, but even where those of a stack agree, the scheduler adds this.
_LEAST_STEP_OF_WAITS_NS = 1e6


class Measured(NamedTuple):
    # The profile that the rest is of, folded unless internal frames are compared.
    flat: Profile
    totals: dict[Function, FunctionTotal]
    whole: Amount
    # The amount for which one sample stands. Where that varies, heavy samples count for more.
    step: float
    unsure: dict[Function, float]


class Pairing(NamedTuple):
    """Each pair is of the earlier run and the later one."""

    # Their `comparable` samples.
    profiles: tuple[Profile, Profile]
    unit: Unit
    internals: bool
    sides: tuple[Measured, Measured]
    # The later self of each earlier function.
    matches: dict[Function, Function]
    # Every function of either run. None where it is in no sample of that one.
    rows: list[tuple[Function | None, Function | None]]
    # By row; self or total; side.
    amounts: NDArray[np.float64]

    @property
    def steps(self) -> tuple[float, float]:
        """A run without samples was sampled like the other."""
        earlier, later = self.sides
        return earlier.step or later.step, later.step or earlier.step


def pair_runs(before: Profile, after: Profile, *, internals: bool = False) -> Pairing:
    """Takes unfolded profiles."""
    old, new = comparable(before, after)
    unit = unit_of(old) if unit_of(old) is unit_of(new) else Unit.COUNT
    earlier, later = (_measure(each, unit, internals) for each in (old, new))
    matches = match_functions(
        samples_by_function(earlier.totals, before),
        samples_by_function(later.totals, after),
        before.sources,
        after.sources,
    )
    pairs = _paired(earlier, later, matches)
    rows = [(a.function if a else None, b.function if b else None) for a, b in pairs]
    weights = [[(x.self.weight, x.total.weight) if x else (0, 0) for x in pair] for pair in pairs]
    amounts = np.array(weights, np.float64).reshape(-1, 2, 2).swapaxes(1, 2)
    return Pairing((old, new), unit, internals, (earlier, later), matches, rows, amounts)


def comparable(before: Profile, after: Profile) -> tuple[Profile, Profile]:
    """The busy samples of one event in each: the first that both have, or else each one's first."""
    if before.metric is not after.metric:
        shared_metrics = [each.label for each in before.metrics if each in after.metrics]
        advice = f"; --metric takes {', '.join(shared_metrics)}" if shared_metrics else ""
        raise TruestackError(
            f"cannot compare {before.metric.title} with {after.metric.title}{advice}"
        )
    profiles = [with_samples(each, each.samples[~idle_samples(each)]) for each in (before, after)]
    # A profile that does not tell our work apart has it among the program's, so the other keeps it.
    if all(profiler_samples(each).any() for each in profiles):
        profiles = [with_samples(each, each.samples[~profiler_samples(each)]) for each in profiles]
    # Not to wait at all is as good a result as any, and so is a reading that found nothing.
    were_read = before.metric is Metric.RETAINED and all(p.metric in p.metrics for p in profiles)
    if before.metric in WAITS or were_read:
        return profiles[0], profiles[1]
    old, new = (
        {each.event_names[event]: event for event in event_counts(each)} for each in profiles
    )
    for which, events in (("earlier", old), ("later", new)):
        if not events:
            raise TruestackError(f"the {which} profile has no samples to compare")
    shared = [(old[name], new[name]) for name in old if name in new]
    chosen = shared[0] if shared else (min(old.values()), min(new.values()))
    first, second = (
        with_samples(profile, profile.samples[profile.samples["event"] == event])
        for profile, event in zip(profiles, chosen, strict=True)
    )
    return first, second


def flattened(profile: Profile, unit: Unit, internals: bool) -> Profile:
    if unit is Unit.COUNT:
        profile = with_samples(profile, profile.samples.copy())
        profile.samples["value"] = 0
    return profile if internals else fold_internals(profile)


def totals_of(flat: Profile, internals: bool) -> dict[Function, FunctionTotal]:
    totals = {each.function: each for each in function_totals(flat)}
    if flat.metric is not Metric.CPU and not internals:
        # Stacks end in one of a few system calls or builtins, which says nothing of who asked.
        charged = {row.function: row.charged for row in hotspots(flat)}
        totals = {f: each._replace(self=charged.get(f, Amount())) for f, each in totals.items()}
    return totals


def _measure(profile: Profile, unit: Unit, internals: bool) -> Measured:
    flat = flattened(profile, unit, internals)
    # Waits are told apart by their whole stacks.
    step = _step(flat if unit is Unit.COUNT else profile)
    return Measured(flat, totals_of(flat, internals), whole_amount(flat), step, unsure_shares(flat))


def _step(profile: Profile) -> float:
    counts, weights = sample_amounts(profile).T
    each = weights / np.maximum(counts, 1)
    if profile.metric in WAITS and is_timed(profile):
        return _step_of_waits(profile.samples["stack"], counts, each)
    if unit_of(profile) is Unit.BYTES:
        return byte_step(profile.samples, largest_step(profile.samples))
    return float((weights * each).sum() / (weights.sum() or 1))


def _step_of_waits(
    stacks: NDArray[np.int32], counts: NDArray[np.float64], lengths: NDArray[np.float64]
) -> float:
    """The variance of their sum for each nanosecond, from how those of one stack differ."""
    means = np.bincount(stacks, counts * lengths) / np.maximum(np.bincount(stacks, counts), 1)
    variance = (counts * (lengths - means[stacks]) ** 2).sum()
    return max(float(variance / ((counts * lengths).sum() or 1)), _LEAST_STEP_OF_WAITS_NS)


def samples_by_function(
    totals: Mapping[Function, FunctionTotal], profile: Profile
) -> dict[Function, int]:
    """Includes the functions that deopts name and samples do not."""
    deopted = [
        function
        for deopt in profile.deopts
        for function in (deopt.function, *(frame.function for frame in deopt.stack))
    ]
    sampled = {function: each.total.samples for function, each in totals.items()}
    return dict.fromkeys(deopted, 0) | sampled


def _paired(
    earlier: Measured, later: Measured, matches: Mapping[Function, Function]
) -> list[tuple[FunctionTotal | None, FunctionTotal | None]]:
    left = dict(later.totals)
    pairs = [
        (total, left.pop(matches[function], None) if function in matches else None)
        for function, total in earlier.totals.items()
    ]
    return [*pairs, *((None, total) for total in left.values())]
