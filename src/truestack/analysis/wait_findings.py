"""Findings about waiting. They are the same whichever metric is shown.

Unlike those of `findings`, they do not follow from stacks alone, so the page takes them ready-made.
Their weights are times, and their `whole` is a thread's wall time, or all the awaited time.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

import numpy as np

from truestack.analysis.findings import Finding, Place, Value
from truestack.analysis.hotspots import USER_OWNERS, holders
from truestack.analysis.nodes import NO_NODE, lookup
from truestack.analysis.owners import working_for
from truestack.analysis.selection import one_metric, with_samples
from truestack.analysis.serial_awaits import await_loops
from truestack.analysis.spans import sample_spans
from truestack.analysis.stalls import Activity, Stall, stalls
from truestack.analysis.thread_states import (
    SHORTEST_WAIT_NS,
    has_loop,
    is_main,
    must_respond,
    starved_thread,
    thread_states,
    throttling,
)
from truestack.analysis.turn_causes import CAUSES, LOADING, NO_CAUSE, node_causes
from truestack.model.frames import PROGRAM, Frame, Function, Owner
from truestack.model.metrics import Metric
from truestack.model.profile import Profile
from truestack.model.wall_time import SHORTEST_STALL_NS

# The function of a finding that has none.
NO_FUNCTION = PROGRAM.function

_MOST_OF_A_KIND = 3
# Of the thread's wall time: for short calls, and for those made while the program loads.
_BLOCKING_SHARE = 0.05
_BLOCKING_SHARE_AT_START = 0.25
_LEAST_TURNS = 3
# Of the awaited time of the loop's route, or of all that has none.
_SERIAL_SHARE = 0.25


def wait_findings(profile: Profile, whole: Profile | None = None) -> list[Finding]:
    """Heaviest first, for a profile that is not folded. `whole` is the profile before filters."""
    kinds = (_starved, _sync_calls, _stalls, _serial_awaits)
    found = [
        each for kind in kinds for each in islice(kind(profile, whole or profile), _MOST_OF_A_KIND)
    ]
    return sorted(found, key=lambda finding: -finding.weight)


def _wall_ns(profile: Profile, whole: Profile, thread: int) -> int:
    states = thread_states(profile).get(thread) or thread_states(whole).get(thread)
    return states.wall if states else whole.run.wall_ns or 0


def _starved(profile: Profile, whole: Profile) -> Iterator[Finding]:
    if (thread := starved_thread(profile)) is None:
        return
    states, task = thread_states(profile)[thread], profile.threads[thread]
    arguments: dict[str, Value | float] = {"running_ns": states.running}
    if not is_main(profile, thread):
        arguments["thread"] = f"{task.name or ''} {task.tid}".strip()
    if quota := throttling(profile, whole, thread):
        arguments |= {"cpus": quota.cpus, "throttled_ns": quota.throttled_ns}
    at = Frame(NO_FUNCTION)
    yield Finding("starved", NO_FUNCTION, at, states.queued, states.wall, arguments)


def _stalls(profile: Profile, whole: Profile) -> Iterator[Finding]:
    alike: dict[Function, list[Stall]] = defaultdict(list)
    responding = {t for t in set(profile.stalls["thread"].tolist()) if must_respond(whole, t)}
    for stall in stalls(profile, whole):
        # Any turn is long on a machine that does not run it.
        own_ns = stall.span_ns - stall.parts_ns[Activity.QUEUED]
        is_own_fault = stall.mostly is not Activity.QUEUED or own_ns >= SHORTEST_STALL_NS
        if is_own_fault and stall.thread in responding and stall.cause not in LOADING:
            alike[stall.function or NO_FUNCTION].append(stall)
    for group in sorted(alike.values(), key=lambda each: -sum(s.span_ns for s in each)):
        worst = max(group, key=lambda stall: stall.span_ns)
        at = worst.stack[0] if worst.stack else Frame(NO_FUNCTION)
        known: dict[str, Value | float | None] = {
            "count": len(group),
            "longest_ns": worst.span_ns,
            "start_ns": worst.time_ns,
            "cause": worst.cause,
            "culprit": worst.function,
            "caller": worst.stack[1].function if len(worst.stack) > 1 else None,
            "callee": worst.callee,
            "route": worst.route,
            "mostly": None if worst.mostly is Activity.RUNNING else worst.mostly,
            "collection": None if worst.collection is None else worst.collection.label,
            "unsure": worst.unsure or None,
        }
        arguments = {name: value for name, value in known.items() if value is not None}
        weight, wall = sum(s.span_ns for s in group), _wall_ns(profile, whole, worst.thread)
        yield Finding("stall", at.function, at, weight, max(wall, weight), arguments)


def _sync_calls(profile: Profile, whole: Profile) -> Iterator[Finding]:
    blocked = one_metric(profile, Metric.BLOCKED)
    rows = blocked.samples
    causes = node_causes(whole)[rows["stack"]]
    threads = [t for t in np.unique(rows["thread"]).tolist() if must_respond(whole, t)]
    on_loop = np.isin(rows["thread"], [t for t in threads if has_loop(whole, t)])
    on_loop |= np.isin(rows["thread"], threads) & (causes != NO_CAUSE)
    # A collection that waits for its helpers is no call of the program's.
    on_loop &= ~working_for(blocked, Owner.GC)
    if not on_loop.any():
        return
    rows, is_loading = rows[on_loop], np.isin(causes[on_loop], list(map(CAUSES.index, LOADING)))
    held = holders(with_samples(blocked, rows))
    holder, callee = held.labels[held.holder], lookup(held.labels, held.callee)
    is_users = np.array([each.owner in USER_OWNERS for each in held.functions], np.bool_)
    sums = np.bincount(holder, rows["value"] * is_users[holder])
    for index in np.argsort(-sums, kind="stable")[: np.count_nonzero(sums >= SHORTEST_STALL_NS)]:
        its_own = holder == index
        waits, weight = rows[its_own], float(sums[index])
        thread = int(np.bincount(waits["thread"], waits["value"]).argmax())
        wall, later = max(_wall_ns(profile, whole, thread), weight), waits[~is_loading[its_own]]
        if (
            sample_spans(later).max(initial=0) < SHORTEST_STALL_NS
            and later["value"].sum() < max(_BLOCKING_SHARE * wall, SHORTEST_STALL_NS)
            and weight < max(_BLOCKING_SHARE_AT_START * wall, SHORTEST_WAIT_NS)
        ):
            continue
        frames = held.profile.stack_frame[held.holder[its_own]]
        at = held.profile.frames[np.bincount(frames, waits["value"]).argmax()]
        arguments: dict[str, Value | float] = {"count": int(waits["count"].sum())}
        if (called := np.bincount(callee[its_own] + 1, waits["value"]).argmax() - 1) != NO_NODE:
            arguments["callee"] = held.functions[called]
        if at.line:
            arguments["place"] = Place(at.line)
        if at.unsure:
            arguments["unsure"] = True
        yield Finding("sync-call", at.function, at, weight, wall, arguments)


def _serial_awaits(profile: Profile, whole: Profile) -> Iterator[Finding]:
    # In a server, a loop that goes on for ever polls on purpose. In a script, it is the work.
    is_script = whole.run.exit_status == 0 and not len(whole.requests)
    awaited = float(one_metric(profile, Metric.AWAITED).samples["value"].sum())
    for loop in await_loops(profile):
        if (
            loop.repeated_ns >= SHORTEST_STALL_NS
            # Side by side, they would still take as long as the longest.
            and loop.repeated_ns > 1.5 * loop.longest_ns
            and loop.turns >= _LEAST_TURNS
            and loop.share >= _SERIAL_SHARE
            and (is_script or not loop.is_lifelong)
            and not loop.mostly_works
        ):
            arguments: dict[str, Value | float] = {"turns": round(loop.turns)}
            if loop.entries > 1:
                arguments["each_ns"] = loop.repeated_ns / loop.entries
            if loop.at.line:
                arguments["place"] = Place(loop.at.line)
            if loop.route is not None:
                arguments["route"] = loop.route
            at = loop.at
            yield Finding("serial-awaits", at.function, at, loop.repeated_ns, awaited, arguments)
