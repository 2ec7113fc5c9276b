"""What changed between two profiles: one metric by function, and deopts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.analysis import comparison_reasons as reasons
from truestack.analysis.allocation_sites import reading_times
from truestack.analysis.amounts import (
    Amount,
    byte_step,
    is_timed,
    largest_step,
    measure,
    sample_amounts,
    unit_of,
    whole_amount,
)
from truestack.analysis.certainty import certainty
from truestack.analysis.deopt_changes import DeoptChanges, deopt_changes
from truestack.analysis.deopts import deopt_sites
from truestack.analysis.doubts import unsure_shares
from truestack.analysis.folding import fold_internals
from truestack.analysis.hotspots import hotspots
from truestack.analysis.matching.functions import match_functions
from truestack.analysis.noise import (
    DEFAULT_NOISE,
    GREATEST_DRIFT,
    RISK,
    UNEXPLAINED_FACTOR,
    Change,
    Judge,
    Verdict,
)
from truestack.analysis.overhead import profiler_samples
from truestack.analysis.owners import idle_samples
from truestack.analysis.selection import event_counts, with_samples
from truestack.analysis.spans import WAITS
from truestack.analysis.thread_states import States, main_thread, thread_states
from truestack.analysis.totals import FunctionTotal, function_totals
from truestack.analysis.unread_time import unread_after
from truestack.errors import TruestackError
from truestack.model.frames import Function, Kind
from truestack.model.metrics import Metric, Unit
from truestack.model.profile import Profile
from truestack.model.reasons import Reason

# A difference in the share of whole stacks at which callers' totals stop being comparable.
_COMPLETENESS_GAP = 0.05
# A wait is timed, not sampled, but even where those of a stack agree, the scheduler adds this.
_LEAST_STEP_OF_WAITS_NS = 1e6
# Times `noise`, by how much a program's waits may differ between equal runs, however few it has.
_STRAY_WAITS_NS = 500e6
# A small heap has few samples, and by those alone one in forty equal runs would seem larger.
_CAUTION_WITH_BYTES = 1.7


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
    metric: Metric
    # Of every amount.
    unit: Unit
    samples: tuple[int, int]
    overall: Change
    # The ratio of after to before that the typical function shows.
    drift: float
    # The factor by which the later run's amounts were multiplied.
    scale: float
    noise: float
    # Every function of either run, by the size of the change in self time.
    functions: list[FunctionChange]
    # None unless CPU time is compared, and both runs logged deopts.
    deopts: DeoptChanges | None
    warnings: list[Reason]
    # Of the whole runs, and of each one's main thread within the filters.
    wall_ns: tuple[int | None, int | None] = (None, None)
    main_threads: tuple[States | None, States | None] = (None, None)

    @property
    def timed(self) -> bool:
        return self.unit is Unit.NANOSECONDS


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
    is_empty = not len(before.samples) and not len(after.samples)
    is_cpu = before.metric is after.metric is Metric.CPU
    if is_empty and is_cpu and before.run.deopts_logged and after.run.deopts_logged:
        return _deopts_alone(before, after)
    old, new = comparable(before, after)
    unit = unit_of(old) if unit_of(old) is unit_of(new) else Unit.COUNT
    earlier, later = (_measure(each, unit, internals) for each in (old, new))
    matches = match_functions(
        _samples_by_function(earlier.totals, before),
        _samples_by_function(later.totals, after),
        before.sources,
        after.sources,
    )
    if shares and not (earlier.whole.weight and later.whole.weight):
        raise TruestackError(f"--shares needs {old.metric.title} in both profiles")
    scale = earlier.whole.weight / later.whole.weight if shares else 1.0
    of_waits = old.metric in WAITS and unit is Unit.NANOSECONDS
    floor = noise * _STRAY_WAITS_NS if of_waits else 0.0
    # A wait ends only when its thread has a CPU again.
    crowding = max(map(_queued_share, (before, after))) if of_waits and noise else 0.0
    caution = _CAUTION_WITH_BYTES if unit is Unit.BYTES else 1.0
    # A run without samples was sampled like the other.
    steps = earlier.step or later.step, (later.step or earlier.step) * scale
    judge = Judge(*steps, noise + crowding, floor=floor, caution=caution)
    rows = _paired(earlier, later, matches)
    # For each row, its self and its total time, each before and after.
    pairs = [(_weights(a, 1), _weights(b, scale)) for a, b in rows]
    amounts = np.array(pairs).reshape(-1, 2, 2).swapaxes(1, 2)
    # A busier machine allocates no more, and what a program waits for need not be on it.
    drift = 1.0 if unit is Unit.BYTES or of_waits else judge.shared_drift(amounts[:, 0].tolist())
    functions = [
        _function_change(*row, judge._replace(drift=drift), times, risks, earlier.whole.weight)
        for row, times, risks in zip(rows, amounts.tolist(), _risks(amounts).tolist(), strict=True)
    ]
    functions = [_with_doubt(row, earlier, later) for row in functions]
    return Difference(
        metric=old.metric,
        unit=unit,
        samples=(earlier.whole.samples, later.whole.samples),
        overall=_overall(earlier.whole.weight, later.whole.weight * scale, judge, functions),
        drift=drift,
        scale=scale,
        noise=noise,
        functions=sorted(functions, key=lambda row: (-abs(row.self.delta), -abs(row.total.delta))),
        deopts=_deopts(before, after, matches) if is_cpu else None,
        warnings=_warnings(old, new),
        wall_ns=(before.run.wall_ns, after.run.wall_ns),
        main_threads=(_main_states(before), _main_states(after)),
    )


def _main_states(profile: Profile) -> States | None:
    thread = main_thread(profile)
    return None if thread is None else thread_states(profile)[thread]


def _queued_share(profile: Profile) -> float:
    """Of the main thread's wall time."""
    states = _main_states(profile)
    return states.queued / states.wall if states else 0.0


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


def _deopts_alone(before: Profile, after: Profile) -> Difference:
    """For logs without ticks."""
    old, new = (_samples_by_function({}, each) for each in (before, after))
    return Difference(
        metric=Metric.CPU,
        unit=Unit.COUNT,
        samples=(0, 0),
        overall=Change(0, 0, 0, Verdict.UNCLEAR),
        drift=1,
        scale=1,
        noise=0,
        functions=[],
        deopts=_deopts(before, after, match_functions(old, new, before.sources, after.sources)),
        warnings=[reasons.ONLY_DEOPTS],
    )


def _measure(profile: Profile, unit: Unit, internals: bool) -> _Measured:
    if unit is Unit.COUNT:
        profile = with_samples(profile, profile.samples.copy())
        profile.samples["value"] = 0
    flat = profile if internals else fold_internals(profile)
    totals = {each.function: each for each in function_totals(flat)}
    if profile.metric is not Metric.CPU and not internals:
        # Stacks end in one of a few system calls or builtins, which says nothing of who asked.
        charged = {row.function: row.charged for row in hotspots(flat)}
        totals = {f: each._replace(self=charged.get(f, Amount())) for f, each in totals.items()}
    return _Measured(totals, whole_amount(profile), _step(profile), unsure_shares(flat))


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
        judge = judge._replace(floor=max(judge.floor, judge.noise * whole))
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


def _read_early(side: str, profile: Profile) -> list[Reason]:
    read = reading_times(profile).items()
    gaps = [unread_after(profile, thread, int(times[-1])) for thread, times in read]
    worst = max((gap for gap in gaps if gap.is_notable), key=lambda gap: gap.span_ns, default=None)
    if worst is None:
        return []
    return [reasons.READ_EARLY(side=side, read_s=worst.start_ns / 1e9, end_s=worst.end_ns / 1e9)]


def _warnings(before: Profile, after: Profile) -> list[Reason]:
    warnings: list[Reason] = []
    if unit_of(before) is not unit_of(after):
        warnings.append(reasons.UNTIMED)
    if before.metric is Metric.CPU:
        events = [(each, each.samples["event"][0]) for each in (before, after)]
        first, second = (each.event_names[event] for each, event in events)
        if first != second and not all(measure(each.run, event).is_clock for each, event in events):
            warnings.append(reasons.OTHER_EVENT(before=first, after=second))
    if before.run.sampler != after.run.sampler:
        warnings.append(reasons.OTHER_SAMPLER(before=before.run.sampler, after=after.run.sampler))
    old, new = (certainty(each).complete for each in (before, after))
    less, more = sorted(whole_amount(each).weight for each in (before, after))
    # Next to many waits, a few that were too short to see mislead nobody.
    matters = before.metric not in WAITS or less > _COMPLETENESS_GAP * more
    if matters and old is not None and new is not None and abs(old - new) > _COMPLETENESS_GAP:
        warnings.append(reasons.UNEQUALLY_WHOLE(before=old, after=new))
    if before.metric is Metric.CPU and before.run.deopts_logged != after.run.deopts_logged:
        warnings.append(reasons.ONE_LOGGED_DEOPTS)
    if before.metric is Metric.RETAINED:
        warnings += [*_read_early("before", before), *_read_early("after", after)]
    for side, run, other in (("before", before.run, after.run), ("after", after.run, before.run)):
        if run.exit_status and run.exit_status != other.exit_status:
            warnings.append(reasons.PROGRAM_FAILED(side=side, ending=run.ending))
        own = [each for each in run.warnings if each not in other.warnings]
        warnings += [reasons.INHERITED(side=side, warning=each) for each in own]
    shared = [each for each in before.run.warnings if each in after.run.warnings]
    return warnings + [reasons.INHERITED(side="both", warning=each) for each in shared]
