"""The few facts of a profile that a person should read first.

A finding must hold for any choice of time and threads, also in the page, where Python is not at
hand. So each kind is stated as a `Rule`: columns and thresholds, which follow from stacks alone
and are the same under every filter. Applying a rule only adds up and compares, here and in
web/src/analysis/findings.ts. views/finding_wording.py has the words for each code.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.amounts import is_cpu_time, sample_amounts
from truestack.analysis.backtracking import backtracking_patterns, matching_nodes
from truestack.analysis.beneficiaries import loader_samples
from truestack.analysis.deopts import DeoptSite, deopt_sites
from truestack.analysis.doubts import unsure_nodes
from truestack.analysis.folding import COMPILER
from truestack.analysis.hotspots import NOTABLE_CALLEE_SHARE, USER_OWNERS, Holders, holders
from truestack.analysis.lines import LONG_LINE
from truestack.analysis.nodes import NO_NODE, innermost, leaves_of, lookup
from truestack.analysis.owners import OWNERS, idle_samples, sample_owners
from truestack.analysis.patterns.ambiguity import Ambiguity
from truestack.analysis.selection import one_metric
from truestack.analysis.slow_lookups import slow_lookups
from truestack.model.frames import GARBAGE_COLLECTOR, UNRESOLVED, Frame, Function, Kind, Owner
from truestack.model.metrics import Metric
from truestack.model.passes import nearest
from truestack.model.profile import Profile
from truestack.model.shapes import SeenShapes
from truestack.model.traits import TierRank

# In a column, for a sample that counts for nothing.
NOTHING = -1

_HEAVY_SERVICE_SHARE = 0.1
_COSTLY_DEOPT_SHARE = 0.01
# For a fault at one place, and for deopts. Any program loses less than this as it warms up.
_FAULT_SHARE, _FAULT_NS = 0.05, 50_000_000
_UNOPTIMIZED_SHARE = 0.03
# An engine rightly leaves alone what runs for less.
_UNOPTIMIZED_NS = 100_000_000
# The collector or the compiler is "the hottest code" only where no function is worth a look.
_SERVICE_HANDICAP = 10
_SERVICES = {"garbage-collection": GARBAGE_COLLECTOR.function, "compiling": COMPILER.function}
# Starting and warming up take any program some of each.
_HEAVY_SERVICE_NS = {"garbage-collection": _FAULT_NS, "compiling": 300_000_000}
# Where compiling is mostly optimizing in the background, and no deopt loop repeats that.
_HEAVY_OPTIMIZING_NS = 1_000_000_000


class Place(NamedTuple):
    """In the file of a finding's function. Only a minified line has a column."""

    line: int
    column: int | None = None


Value = Function | Place | SeenShapes | Ambiguity | str


class Detail(NamedTuple):
    """Divides a subject's samples among values. The heaviest is named, unless it is None."""

    # For each sample, an index in `values` or `NOTHING`.
    of_sample: NDArray[np.integer]
    values: Sequence[Value | None]
    # Of the subject's weight.
    least_share: float = 0.0
    # Its value's part of the weight is an argument too.
    is_weighed: bool = True


class Rule(NamedTuple):
    """Finds the heaviest of its subjects, if that is heavy enough. The earlier wins a tie."""

    code: str
    # For each sample, an index in `subjects` or `NOTHING`.
    of_sample: NDArray[np.integer]
    # A function may be here more than once, for faults that must not be added up.
    subjects: Sequence[Function]
    # By the name of the argument that each gives.
    details: Mapping[str, Detail]
    # Of the weight of the samples that are not idle.
    least_share: float = 0.0
    # With this, the rule holds only for CPU time.
    least_ns: int = 0
    # What the weight of each subject is divided by, for the ranking alone.
    handicaps: NDArray[np.integer] | None = None
    # Its finding comes before the others, which are in order of weight.
    leads: bool = False
    # Like `of_sample`. A subject that is here is ranked by that, but has the weight of these
    # samples, which include those.
    in_all: NDArray[np.integer] | None = None


class Finding(NamedTuple):
    """A code keeps its meaning and its arguments once released: see docs/report-findings.md."""

    code: str
    function: Function
    # Where to look, which for a deopt may be in a function that was inlined.
    at: Frame
    # In the profile's unit, and that of all samples that are not idle.
    weight: float
    whole: float
    # A detail gives two: its name for the value, and its name with `_weight` for that one's part.
    arguments: Mapping[str, Value | float]


def findings(profile: Profile, whole: Profile | None = None) -> list[Finding]:
    """For a profile of one event that is not folded. `whole` is the profile before filters."""
    ranked = _by_rules(profile, whole or profile)
    if finding := _worst_deopt(deopt_sites(profile, whole), _busy(profile)):
        ranked.append((finding.weight, finding))
    return _in_order(ranked)


def stack_findings(profile: Profile, whole: Profile) -> list[Finding]:
    """All but that of deopts, which alone needs the times of `profile`'s samples."""
    return _in_order(_by_rules(profile, whole))


def _by_rules(profile: Profile, whole: Profile) -> list[tuple[float, Finding]]:
    """Each with its rank."""
    weights, busy, found = sample_amounts(profile)[:, 1], _busy(profile), []
    for rule in rules(profile, whole):
        applies = not rule.least_ns or is_cpu_time(profile)
        if applies and (finding := _apply(rule, weights, busy)):
            found.append((np.inf if rule.leads else finding.weight, finding))
    return found


def _in_order(ranked: Sequence[tuple[float, Finding]]) -> list[Finding]:
    return [finding for _, finding in sorted(ranked, key=lambda each: -each[0])]


def _busy(profile: Profile) -> float:
    return float(sample_amounts(profile)[~idle_samples(profile), 1].sum())


def rules(profile: Profile, whole: Profile) -> list[Rule]:
    held = holders(profile)
    services = _heavy_services(profile, held, whole)
    return [
        _hottest(held, services),
        *services,
        _never_optimized(held, whole),
        _megamorphic(held),
        _regexp(held, whole),
    ]


class DeoptRule(NamedTuple):
    """The finding that a site gives if it is the costliest of the notable ones."""

    code: str
    # What all notable sites must then cost.
    least_share: float
    least_ns: int
    # Those that no filter changes.
    arguments: dict[str, Value]


def deopt_rule(site: DeoptSite) -> DeoptRule:
    known: dict[str, Value | None] = {
        "reason": site.reason,
        "explanation": site.explanation,
        "shapes": site.shapes,
    }
    arguments = {name: value for name, value in known.items() if value}
    if site.loop:
        return DeoptRule("deopt-loop", 0.0, 0, arguments)
    return DeoptRule("deopt-cost", _COSTLY_DEOPT_SHARE, _FAULT_NS, arguments)


def _hottest(held: Holders, heavy: Sequence[Rule]) -> Rule:
    """The collector and the compiler have the share that their `heavy` rules give them."""
    functions, services = held.functions, _SERVICES.values()
    handicaps = np.array([_SERVICE_HANDICAP if f in services else 1 for f in functions], np.int8)
    is_code = [f.kind is not Kind.MARKER or f == UNRESOLVED.function for f in functions]
    holder, callee = held.labels[held.holder], lookup(held.labels, held.callee)
    # Reading and compiling a module is not its importer's work.
    is_apart = loader_samples(held.profile)
    in_all = np.full(len(holder), NOTHING)
    for rule in heavy:
        if (service := rule.subjects[0]) in functions:
            in_all[rule.of_sample != NOTHING] = functions.index(service)
    is_apart = is_apart | ((handicaps[holder] > 1) & (in_all != holder))
    return Rule(
        "hottest",
        np.where(is_apart, NOTHING, _only(np.array(is_code, np.bool_) | (handicaps > 1), holder)),
        functions,
        {
            "callee": Detail(callee, functions, NOTABLE_CALLEE_SHARE),
            "place": _places(held.profile, held.holder),
        },
        handicaps=handicaps,
        leads=True,
        in_all=in_all,
    )


def _heavy_services(profile: Profile, held: Holders, whole: Profile) -> list[Rule]:
    owners = sample_owners(profile)
    is_users = np.array([each.owner in USER_OWNERS for each in held.functions], np.bool_)
    origin = _only(is_users, held.labels[held.holder])
    found = []
    for code, service in _SERVICES.items():
        subject = np.where(owners == OWNERS.index(service.owner), 0, NOTHING)
        details = {"origin": Detail(origin, held.functions, NOTABLE_CALLEE_SHARE)}
        least_ns = _HEAVY_SERVICE_NS[code]
        if service == COMPILER.function and _mostly_optimizes(whole):
            details["background"] = Detail(subject, ["in the background"], is_weighed=False)
            if not any(site.loop for site in deopt_sites(whole)):
                least_ns = _HEAVY_OPTIMIZING_NS
        least_ns *= is_cpu_time(profile)
        found.append(Rule(code, subject, [service], details, _HEAVY_SERVICE_SHARE, least_ns))
    return found


def _mostly_optimizes(whole: Profile) -> bool:
    """Whether background jobs have most of the compiler's time, which no cache would spare."""
    on_cpu = one_metric(whole, Metric.CPU)
    jobs = innermost(on_cpu, lambda function: whole.traits.background_job(function) is not None)
    counts = on_cpu.samples["count"] * (sample_owners(on_cpu) == OWNERS.index(Owner.COMPILER))
    return bool(2 * counts[jobs[leaves_of(on_cpu)] != NO_NODE].sum() > counts.sum())


def _never_optimized(held: Holders, whole: Profile) -> Rule:
    profile, traits = held.profile, whole.traits
    optimized = {deopt.function for deopt in whole.deopts}
    for seen in (whole.frames, whole.compilations):
        optimized.update(
            each.function
            for each in seen
            if each.tier and traits.tier_rank(each.tier) >= TierRank.OPTIMIZED
        )
    # A marker is not one function.
    exempt = traits.only_interpreted | {Kind.MARKER}
    is_slow = [each.kind not in exempt and each not in optimized for each in held.functions]
    is_shown = np.array([not each.internal for each in held.functions], np.bool_)
    running = nearest(profile.stack_parent, is_shown[held.labels])[leaves_of(profile)]

    tiers = sorted({frame.tier for frame in profile.frames if frame.tier}, key=traits.tier_order)
    of_frame = [tiers.index(frame.tier) if frame.tier else NOTHING for frame in profile.frames]
    tier = np.array(of_frame, np.int32)[profile.stack_frame[running]]
    subject = _only(np.array(is_slow, np.bool_), held.labels[running])
    return Rule(
        "never-optimized",
        np.where(tier == NOTHING, NOTHING, subject),
        held.functions,
        {"tier": Detail(tier, tiers), "place": _places(profile, running)},
        _UNOPTIMIZED_SHARE,
        _UNOPTIMIZED_NS,
    )


def _megamorphic(held: Holders) -> Rule:
    accesses, of_sample = slow_lookups(held.profile)
    functions = list(dict.fromkeys(each.at.function for each in accesses))
    numbers = {function: number for number, function in enumerate(functions)}
    subjects = np.array([numbers[each.at.function] for each in accesses], np.int32)
    # With one column for them all, they are all about the same access.
    kinds = ["a key" if each.is_by_key else None for each in accesses]
    details = {
        "place": Detail(of_sample, [_place(each.at) for each in accesses]),
        "by": Detail(of_sample, kinds, is_weighed=False),
        "shapes": Detail(of_sample, [each.shapes for each in accesses], is_weighed=False),
    }
    return _fault("megamorphic", lookup(subjects, of_sample), functions, details, held)


def _regexp(held: Holders, whole: Profile) -> Rule:
    faults, functions = backtracking_patterns(whole), held.functions
    pattern = lookup(held.labels, matching_nodes(held.profile))
    is_slow = lookup(np.array([each in faults for each in functions], np.bool_), pattern, False)
    pairs = held.labels[held.holder].astype(np.int64) * len(functions) + pattern
    distinct, of_slow = np.unique(pairs[is_slow], return_inverse=True)
    subject = np.full(len(pattern), NOTHING)
    subject[is_slow] = of_slow
    callers = [functions[pair // len(functions)] for pair in distinct.tolist()]
    patterns = [functions[pair % len(functions)] for pair in distinct.tolist()]
    details = {
        "pattern": Detail(subject, patterns, is_weighed=False),
        "ambiguity": Detail(subject, [faults[each] for each in patterns], is_weighed=False),
        "place": _places(held.profile, held.holder),
    }
    return _fault("regexp", subject, callers, details, held)


def _fault(
    code: str,
    of_sample: NDArray[np.integer],
    subjects: Sequence[Function],
    details: dict[str, Detail],
    held: Holders,
) -> Rule:
    """Code that is slow costs CPU time, and says nothing of what waits or allocates in it."""
    profile = held.profile
    doubted = nearest(profile.stack_parent, unsure_nodes(profile))[leaves_of(profile)]
    unsure = Detail(np.where(doubted >= held.holder, 0, NOTHING), ["unsure"], 0.5, is_weighed=False)
    of_sample = of_sample if profile.metric is Metric.CPU else np.full(len(of_sample), NOTHING)
    least_ns = _FAULT_NS * is_cpu_time(profile)
    return Rule(code, of_sample, subjects, details | {"unsure": unsure}, _FAULT_SHARE, least_ns)


def _only(is_wanted: NDArray[np.bool_], column: NDArray[np.int32]) -> NDArray[np.int32]:
    return np.where(is_wanted[column], column, NOTHING)


def _place(frame: Frame) -> Place | None:
    column = frame.column if (frame.column or 0) > LONG_LINE else None
    return Place(frame.line, column) if frame.line else None


def _places(profile: Profile, nodes: NDArray[np.int32]) -> Detail:
    """Time without a line competes too, so that no lesser line is blamed for it."""
    used, frame_of_sample = np.unique(profile.stack_frame[nodes], return_inverse=True)
    places = [_place(profile.frames[index]) for index in used.tolist()]
    values = [*sorted(set(filter(None, places)), key=lambda at: (at.line, at.column or 0)), None]
    numbers = {place: number for number, place in enumerate(values)}
    return Detail(np.array([numbers[place] for place in places], np.int32)[frame_of_sample], values)


def _sums(
    column: NDArray[np.integer], weights: NDArray[np.float64], size: int
) -> NDArray[np.float64]:
    return np.bincount(column - NOTHING, weights, size + 1)[1:].astype(np.float64)


def _apply(rule: Rule, weights: NDArray[np.float64], busy: float) -> Finding | None:
    sums = _sums(rule.of_sample, weights, len(rule.subjects))
    if not sums.any():
        return None
    subject = int(np.argmax(sums if rule.handicaps is None else sums / rule.handicaps))
    function, weight = rule.subjects[subject], float(sums[subject])
    if weight < max(rule.least_share * busy, rule.least_ns):
        return None
    arguments: dict[str, Value | float] = {}
    its_own = rule.of_sample == subject
    for name, detail in rule.details.items():
        parts = _sums(detail.of_sample[its_own], weights[its_own], len(detail.values))
        value = detail.values[int(parts.argmax())] if parts.any() else None
        if value is not None and parts.max() >= detail.least_share * weight:
            arguments[name] = value
            if detail.is_weighed:
                arguments[f"{name}_weight"] = float(parts.max())
    if rule.in_all is not None:
        weight = float(weights[rule.in_all == subject].sum()) or weight
    place = arguments.get("place")
    at = Frame(function, *place) if isinstance(place, Place) else Frame(function, function.line)
    return Finding(rule.code, function, at, weight, busy, arguments)


def _worst_deopt(sites: Sequence[DeoptSite], busy: float) -> Finding | None:
    notable = [site for site in sites if site.notable]
    if not notable:
        return None
    worst, cost = notable[0], sum(site.cost_ns or 0 for site in notable)
    rule = deopt_rule(worst)
    if cost < max(rule.least_share * busy, rule.least_ns):
        return None
    weight = worst.cost_ns or 0
    arguments: dict[str, Value | float] = {**rule.arguments, "count": len(worst.events)}
    if cost > weight:
        arguments |= {"sites": len(notable), "sites_weight": cost}
    return Finding(rule.code, worst.function, worst.check, weight, busy, arguments)
