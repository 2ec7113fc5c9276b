"""What changed between two profiles: one metric by function, and deopts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from truestack.analysis import comparison_reasons as reasons
from truestack.analysis.allocation_sites import reading_times
from truestack.analysis.amounts import (
    measure,
    unit_of,
    whole_amount,
)
from truestack.analysis.attribution import OwnCallers, managed_amount, passing_on
from truestack.analysis.certainty import certainty
from truestack.analysis.deopt_changes import DeoptChanges, deopt_changes
from truestack.analysis.deopts import deopt_sites
from truestack.analysis.hotspots import USER_OWNERS
from truestack.analysis.matching.functions import match_functions
from truestack.analysis.noise import (
    DEFAULT_NOISE,
    GREATEST_DRIFT,
    UNEXPLAINED_FACTOR,
    Change,
    Judge,
    Verdict,
    risks_of,
)
from truestack.analysis.pairing import Pairing, pair_runs, samples_by_function
from truestack.analysis.spans import WAITS
from truestack.analysis.thread_states import States, main_thread, thread_states
from truestack.analysis.unread_time import unread_after
from truestack.errors import TruestackError
from truestack.model.frames import Function, Kind
from truestack.model.metrics import Metric, Unit
from truestack.model.profile import Profile
from truestack.model.reasons import Reason

# A difference in the share of whole stacks at which callers' totals stop being comparable.
_COMPLETENESS_GAP = 0.05
# Times `noise`, by how much a program's waits may differ between equal runs, however few it has.
_STRAY_WAITS_NS = 500e6
# A small heap has few samples, and by those alone one in forty equal runs would seem larger.
_CAUTION_WITH_BYTES = 1.7
# A smaller share of the program, such as its start, says little of the machine.
_ENOUGH_OUTSIDE = 0.1
# Each takes a pass over the stacks.
_MOST_TRACED = 60


class FunctionChange(NamedTuple):
    # None where the function is in no sample of that run.
    before: Function | None
    after: Function | None
    self: Change
    total: Change
    # The share of its total in which its frame is unsure, in the run where that is larger.
    unsure: float = 0.0
    # It is only a way into a thread, or into code that is more the user's than it is.
    passes_on: bool = False
    # The function of the user's own under which most of this other one's change lies.
    under: Function | None = None
    # The code outside it does not share the drift, which is thus not the machine's.
    stands_apart: bool = False

    @property
    def is_clear(self) -> bool:
        return {self.self.verdict, self.total.verdict} != {Verdict.UNCLEAR}

    @property
    def function(self) -> Function:
        function = self.after or self.before
        assert function is not None
        return function


class Extent(NamedTuple):
    """The windows of one side. Times are since the epoch."""

    windows: int
    hosts: int
    start_ns: int
    end_ns: int
    # The sum of the windows' lengths.
    watched_ns: int


class Windows(NamedTuple):
    """What a difference has whose sides are sets of windows."""

    extents: tuple[Extent, Extent]
    # As they were found. In `overall`, the later is scaled to the earlier's time watched.
    amounts: tuple[float, float]
    # Whether `scale` makes the typical function equal on both sides.
    for_equal_work: bool
    # What the errors include, beside sampling.
    spread_of_hosts: bool
    spread_of_times: bool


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
    # Whether `scale` makes the totals equal, so that `overall` says nothing.
    in_shares: bool = False
    internals: bool = False
    windows: Windows | None = None

    @property
    def found(self) -> tuple[float, float]:
        """Each side's whole amount, before any scaling."""
        if self.windows:
            return self.windows.amounts
        return self.overall.before, self.overall.after / self.scale

    @property
    def timed(self) -> bool:
        return self.unit is Unit.NANOSECONDS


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
    pairing = pair_runs(before, after, internals=internals)
    metric, unit = before.metric, pairing.unit
    earlier, later = (side.whole.weight for side in pairing.sides)
    scale = scale_to_shares(pairing) if shares else 1.0
    of_waits = metric in WAITS and unit is Unit.NANOSECONDS
    floor = noise * _STRAY_WAITS_NS if of_waits else 0.0
    # A wait ends only when its thread has a CPU again.
    crowding = max(map(_queued_share, (before, after))) if of_waits and noise else 0.0
    caution = _CAUTION_WITH_BYTES if unit is Unit.BYTES else 1.0
    steps = pairing.steps[0], pairing.steps[1] * scale
    judge = Judge(*steps, noise + crowding, floor=floor, caution=caution)
    amounts = pairing.amounts * (1, scale)
    # A busier machine allocates no more, and what a program waits for need not be on it.
    drift = 1.0 if unit is Unit.BYTES or of_waits else judge.shared_drift(amounts[:, 0].tolist())
    drifting = judge._replace(drift=drift)
    managed = managed_amount(pairing.sides[0].flat), managed_amount(pairing.sides[1].flat) * scale
    functions = [
        _function_change(*row, drifting, times, risks, earlier, managed)
        for row, times, risks in zip(
            pairing.rows, amounts.tolist(), risks_of(amounts).tolist(), strict=True
        )
    ]
    overall = _overall(earlier, later * scale, judge, functions)
    return Difference(
        metric=metric,
        unit=unit,
        samples=(pairing.sides[0].whole.samples, pairing.sides[1].whole.samples),
        overall=overall,
        drift=drift,
        scale=scale,
        noise=noise,
        functions=explained(functions, pairing, scale),
        deopts=_deopts(before, after, pairing.matches) if is_cpu else None,
        warnings=comparison_warnings(*pairing.profiles, with_deopts=is_cpu),
        wall_ns=(before.run.wall_ns, after.run.wall_ns),
        main_threads=(_main_states(before), _main_states(after)),
        in_shares=shares,
        internals=internals,
    )


def scale_to_shares(pairing: Pairing) -> float:
    earlier, later = (side.whole.weight for side in pairing.sides)
    if not (earlier and later):
        raise TruestackError(f"--shares needs {pairing.profiles[0].metric.title} in both profiles")
    return earlier / later


def explained(
    rows: Sequence[FunctionChange], pairing: Pairing, scale: float
) -> list[FunctionChange]:
    """In the order of `Difference.functions`, with what the stacks tell of each."""
    passing = [passing_on(side.flat) for side in pairing.sides]
    rows = sorted(rows, key=lambda row: (-abs(row.self.delta), -abs(row.total.delta)))
    callers = OwnCallers(pairing, scale)
    traced = set(islice((index for index, row in enumerate(rows) if row.is_clear), _MOST_TRACED))
    found = []
    for index, row in enumerate(rows):
        sides = [(each, side) for side, each in enumerate((row.before, row.after)) if each]
        passes_on = any(each in passing[side] for each, side in sides)
        is_traced = index in traced and not passes_on
        found.append(
            row._replace(
                unsure=max(pairing.sides[side].unsure.get(each, 0.0) for each, side in sides),
                passes_on=passes_on,
                under=callers.behind(row.before, row.after) if is_traced else None,
            )
        )
    return found


def _main_states(profile: Profile) -> States | None:
    thread = main_thread(profile)
    return None if thread is None else thread_states(profile)[thread]


def _queued_share(profile: Profile) -> float:
    """Of the main thread's wall time."""
    states = _main_states(profile)
    return states.queued / states.wall if states else 0.0


def _deopts_alone(before: Profile, after: Profile) -> Difference:
    """For logs without ticks."""
    old, new = (samples_by_function({}, each) for each in (before, after))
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


def _function_change(
    before: Function | None,
    after: Function | None,
    judge: Judge,
    times: Sequence[Sequence[float]],
    risks: Sequence[float],
    whole: float,
    managed: tuple[float, float],
) -> FunctionChange:
    own, total = times
    function = after or before
    assert function is not None
    if function.kind is Kind.KERNEL:
        # What page faults and scheduling cost depends far more on the machine than on the code.
        judge = judge._replace(floor=max(judge.floor, judge.noise * whole))
    change = judge._replace(risk=risks[0]).change(*own)
    if change.verdict is Verdict.UNCLEAR:
        # Totals also move with what was inlined, and with the machine's speed in one phase.
        judge = judge._replace(floor=max(judge.floor, judge.noise * whole / 2))
    # Most functions may be the callees of one, but a slower machine would also slow the others.
    outside = managed[0] - total[0], managed[1] - total[1]
    drift = judge.drift
    if function.owner in USER_OWNERS and outside[0] >= _ENOUGH_OUTSIDE * managed[0]:
        drift = judge.drift_allowed_by(*outside)
    return FunctionChange(
        before,
        after,
        change,
        judge._replace(risk=risks[1], drift=drift).change(*total),
        stands_apart=2 * abs(math.log(drift)) < abs(math.log(judge.drift)),
    )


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


def comparison_warnings(
    before: Profile, after: Profile, *, with_deopts: bool = False
) -> list[Reason]:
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
    if with_deopts and before.run.deopts_logged != after.run.deopts_logged:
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
