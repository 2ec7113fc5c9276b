"""What changed between two profiles: time by function, and deopts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.amounts import Amount, is_timed, sample_amounts, whole_amount
from truestack.analysis.certainty import certainty
from truestack.analysis.deopt_changes import DeoptChanges, deopt_changes
from truestack.analysis.deopts import deopt_sites
from truestack.analysis.doubts import unsure_shares
from truestack.analysis.folding import fold_internals
from truestack.analysis.matching.functions import match_functions
from truestack.analysis.merge import measures_time
from truestack.analysis.noise import (
    DEFAULT_NOISE,
    GREATEST_DRIFT,
    RISK,
    UNEXPLAINED_FACTOR,
    Change,
    Judge,
    Verdict,
)
from truestack.analysis.owners import idle_samples
from truestack.analysis.selection import event_counts, with_samples
from truestack.analysis.totals import FunctionTotal, function_totals
from truestack.errors import TruestackError
from truestack.model.frames import Function, Kind
from truestack.model.profile import Profile

# A difference in the share of whole stacks at which callers' totals stop being comparable.
_COMPLETENESS_GAP = 0.05


class FunctionChange(NamedTuple):
    # None where the function is in no sample of that run.
    before: Function | None
    after: Function | None
    self: Change
    total: Change
    # The share of its total in which its frame is unsure, in the run where that is larger.
    unsure: float = 0.0

    @property
    def function(self) -> Function:
        function = self.after or self.before
        assert function is not None
        return function


@dataclass(frozen=True)
class Difference:
    # Whether amounts are nanoseconds, and not numbers of samples.
    timed: bool
    samples: tuple[int, int]
    overall: Change
    # The ratio of after to before that the typical function shows.
    drift: float
    # The factor by which the later run's amounts were multiplied.
    scale: float
    noise: float
    # Every function of either run, by the size of the change in self time.
    functions: list[FunctionChange]
    # None unless both runs logged deopts.
    deopts: DeoptChanges | None
    warnings: list[str]


class _Measured(NamedTuple):
    totals: dict[Function, FunctionTotal]
    whole: Amount
    # The amount for which one sample stands. Where that varies, heavy samples count for more.
    step: float
    unsure: dict[Function, float]


def compare(
    before: Profile,
    after: Profile,
    *,
    noise: float = DEFAULT_NOISE,
    shares: bool = False,
    internals: bool = False,
) -> Difference:
    """Takes unfolded profiles. With `shares`, the later is scaled to the earlier one's total."""
    if all(each.run.deopts_logged and not len(each.samples) for each in (before, after)):
        return _deopts_alone(before, after)
    old, new = comparable(before, after)
    timed = is_timed(old) and is_timed(new)
    earlier, later = (_measure(each, timed, internals) for each in (old, new))
    matches = match_functions(
        _samples_by_function(earlier.totals, before),
        _samples_by_function(later.totals, after),
        before.sources,
        after.sources,
    )
    scale = earlier.whole.weight / later.whole.weight if shares else 1.0
    judge = Judge(earlier.step, later.step * scale, noise)
    rows = _paired(earlier, later, matches)
    # For each row, its self and its total time, each before and after.
    amounts = np.array([(_weights(a, 1), _weights(b, scale)) for a, b in rows]).swapaxes(1, 2)
    drift = judge.shared_drift(amounts[:, 0].tolist())
    functions = [
        _function_change(*row, judge._replace(drift=drift), times, risks, earlier.whole.weight)
        for row, times, risks in zip(rows, amounts.tolist(), _risks(amounts).tolist(), strict=True)
    ]
    functions = [_with_doubt(row, earlier, later) for row in functions]
    return Difference(
        timed=timed,
        samples=(earlier.whole.samples, later.whole.samples),
        overall=_overall(earlier.whole.weight, later.whole.weight * scale, judge, functions),
        drift=drift,
        scale=scale,
        noise=noise,
        functions=sorted(functions, key=lambda row: (-abs(row.self.delta), -abs(row.total.delta))),
        deopts=_deopts(before, after, matches),
        warnings=_warnings(old, new),
    )


def comparable(before: Profile, after: Profile) -> tuple[Profile, Profile]:
    """The busy samples of one event in each: the first that both have, or else each one's first."""
    profiles = [with_samples(each, each.samples[~idle_samples(each)]) for each in (before, after)]
    old, new = (
        {each.run.events[event]: event for event in event_counts(each)} for each in profiles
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


def _deopts_alone(before: Profile, after: Profile) -> Difference:
    """For logs without ticks."""
    old, new = (_samples_by_function({}, each) for each in (before, after))
    return Difference(
        timed=False,
        samples=(0, 0),
        overall=Change(0, 0, 0, Verdict.UNCLEAR),
        drift=1,
        scale=1,
        noise=0,
        functions=[],
        deopts=_deopts(before, after, match_functions(old, new, before.sources, after.sources)),
        warnings=["neither profile has samples, so only deopts are compared"],
    )


def _measure(profile: Profile, timed: bool, internals: bool) -> _Measured:
    if not timed:
        profile = with_samples(profile, profile.samples.copy())
        profile.samples["weight_ns"] = 0
    counts, weights = sample_amounts(profile).T
    step = float((weights**2 / np.maximum(counts, 1)).sum() / weights.sum())
    flat = profile if internals else fold_internals(profile)
    totals = {each.function: each for each in function_totals(flat)}
    return _Measured(totals, whole_amount(profile), step, unsure_shares(flat))


def _samples_by_function(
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
    earlier: _Measured, later: _Measured, matches: Mapping[Function, Function]
) -> list[tuple[FunctionTotal | None, FunctionTotal | None]]:
    left = dict(later.totals)
    pairs = [
        (total, left.pop(matches[function], None) if function in matches else None)
        for function, total in earlier.totals.items()
    ]
    return [*pairs, *((None, total) for total in left.values())]


def _weights(row: FunctionTotal | None, scale: float) -> tuple[float, float]:
    return (row.self.weight * scale, row.total.weight * scale) if row else (0.0, 0.0)


def _risks(amounts: NDArray[np.float64]) -> NDArray[np.float64]:
    """Divides the chance of a false alarm among all the changes, in proportion to their time.

    Equal parts would spend nearly all of it on the hundreds of functions with a sample or two.
    """
    times = amounts.sum(axis=2)
    risks: NDArray[np.float64] = RISK / 2 * times / times.sum(axis=0)
    return risks


def _function_change(
    first: FunctionTotal | None,
    second: FunctionTotal | None,
    judge: Judge,
    times: Sequence[Sequence[float]],
    risks: Sequence[float],
    whole: float,
) -> FunctionChange:
    before, after = (each.function if each else None for each in (first, second))
    own, total = times
    if any(each and each.kind is Kind.KERNEL for each in (before, after)):
        # What page faults and scheduling cost depends far more on the machine than on the code.
        judge = judge._replace(floor=judge.noise * whole)
    change = judge._replace(risk=risks[0]).change(*own)
    if change.verdict is Verdict.UNCLEAR:
        # Totals also move with what was inlined, and with the machine's speed in one phase.
        judge = judge._replace(floor=max(judge.floor, judge.noise * whole / 2))
    return FunctionChange(before, after, change, judge._replace(risk=risks[1]).change(*total))


def _with_doubt(row: FunctionChange, earlier: _Measured, later: _Measured) -> FunctionChange:
    sides = (row.before, earlier), (row.after, later)
    return row._replace(unsure=max(run.unsure.get(each, 0.0) for each, run in sides if each))


def _overall(before: float, after: float, judge: Judge, rows: Sequence[FunctionChange]) -> Change:
    """A change that functions account for need only exceed its sampling error."""
    change = judge._replace(noise=0).change(before, after)
    in_themselves = sum(row.self.delta for row in rows if row.self.verdict is not Verdict.UNCLEAR)
    in_callees = [
        total.delta
        for total in (row.total for row in rows)
        if total.verdict is not Verdict.UNCLEAR
        and max(total.before, total.after) > GREATEST_DRIFT * min(total.before, total.after)
    ]
    if any(2 * part * change.delta >= change.delta**2 for part in (in_themselves, *in_callees)):
        return change
    return judge._replace(noise=UNEXPLAINED_FACTOR * judge.noise).change(before, after)


def _deopts(
    before: Profile, after: Profile, matches: Mapping[Function, Function]
) -> DeoptChanges | None:
    if not (before.run.deopts_logged and after.run.deopts_logged):
        return None
    old, new = ([site for site in deopt_sites(each) if site.notable] for each in (before, after))
    return deopt_changes(old, new, matches)


def _warnings(before: Profile, after: Profile) -> list[str]:
    warnings = []
    if is_timed(before) != is_timed(after):
        warnings.append(
            "one profile has no times, so samples are compared: the rates must be equal"
        )
    events = [each.run.events[each.samples["event"][0]] for each in (before, after)]
    if events[0] != events[1] and not all(map(measures_time, events)):
        warnings.append(f"the runs sampled different events: {events[0]} and {events[1]}")
    if before.run.sampler != after.run.sampler:
        samplers = f"{before.run.sampler} and {after.run.sampler}"
        warnings.append(
            f"the runs come from different samplers, {samplers}, which see different frames"
        )
    old, new = (certainty(each).complete or 0 for each in (before, after))
    if abs(old - new) > _COMPLETENESS_GAP:
        warnings.append(f"{old:.0%} and {new:.0%} of stacks are whole, so total times may mislead")
    if before.run.deopts_logged != after.run.deopts_logged:
        warnings.append("only one run logged deopts, so they are not compared")
    for name, run, other in (("before", before.run, after.run), ("after", after.run, before.run)):
        if run.exit_status and run.exit_status != other.exit_status:
            warnings.append(f"{name}: the program failed ({run.ending})")
        warnings += [
            f"{name}: {warning}" for warning in run.warnings if warning not in other.warnings
        ]
    return warnings + [
        f"both: {each}" for each in before.run.warnings if each in after.run.warnings
    ]
