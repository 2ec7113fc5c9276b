"""Findings about waiting. They are the same whichever metric is shown.

Unlike those of `findings`, they do not follow from stacks alone, so the page takes them ready-made.
Their weights are times, and their `whole` is a thread's wall time, or all the awaited time.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from truestack.analysis.batch_tools import is_batch_tool
from truestack.analysis.findings import Finding, Place, Value
from truestack.analysis.selection import one_metric
from truestack.analysis.serial_awaits import await_loops
from truestack.analysis.stalls import Activity, Stall, stalls
from truestack.analysis.sync_calls import serving_threads, sync_calls
from truestack.analysis.thread_states import (
    SHORTEST_WAIT_NS,
    is_main,
    must_respond,
    starved_thread,
    thread_states,
    throttling,
)
from truestack.analysis.turn_causes import LOADING
from truestack.model.frames import PROGRAM, Frame, Function
from truestack.model.metrics import Metric
from truestack.model.profile import Profile
from truestack.model.traits import TurnCause
from truestack.model.wall_time import SHORTEST_STALL_NS

# The function of a finding that has none.
NO_FUNCTION = PROGRAM.function

_MOST_OF_A_KIND = 3
# Of the thread's wall time: for short calls, and for those made while the program loads.
_BLOCKING_SHARE = 0.05
_BLOCKING_SHARE_AT_START = 0.25
# Of the time for which a server's thread is running or blocked.
_SHARE_OF_SERVING = 0.1
# A loop that is idle for less has nothing more to wait for.
_LEAST_IDLE_NS = 10_000_000
# What keeps to a schedule is late if a turn is long, even in a tool.
_SCHEDULED = (TurnCause.TIMER, TurnCause.IMMEDIATE)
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
        arguments["thread"] = f"{task.label or ''} {task.tid}".strip()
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
        is_late = stall.thread in responding and stall.cause not in LOADING
        if is_own_fault and is_late and not _is_batch_work(stall, whole):
            alike[stall.function or NO_FUNCTION].append(stall)
    for group in sorted(alike.values(), key=lambda each: -sum(s.span_ns for s in each)):
        worst = max(group, key=lambda stall: stall.span_ns)
        at = worst.stack[0] if worst.stack else Frame(NO_FUNCTION)
        known: dict[str, Value | float | None] = {
            "count": len(group),
            "longest_ns": worst.span_ns,
            "start_ns": worst.time_ns,
            "place": Place(at.line) if at.line else None,
            "cause": worst.cause,
            "culprit": worst.function,
            "caller": worst.stack[1].function if len(worst.stack) > 1 else None,
            "callee": worst.callee,
            "route": worst.route,
            "mostly": None if worst.mostly is Activity.RUNNING else worst.mostly,
            "blocked": worst.metric is Metric.BLOCKED or None,
            "collection": None if worst.collection is None else worst.collection.label,
            "unsure": worst.unsure or None,
        }
        arguments = {name: value for name, value in known.items() if value is not None}
        weight, wall = sum(s.span_ns for s in group), _wall_ns(profile, whole, worst.thread)
        yield Finding("stall", at.function, at, weight, max(wall, weight), arguments)


def _is_batch_work(stall: Stall, whole: Profile) -> bool:
    """A command that serves nobody, and does its job: a little of everything, or all that is left
    once its input has come.
    """
    if whole.run.exit_status is None or stall.thread in serving_threads(whole):
        return False
    if is_batch_tool(whole) and (stall.function is None or stall.cause not in _SCHEDULED):
        return True
    if stall.function is None and stall.callee is None and stall.collection is None:
        return True
    rows = whole.stretches[whole.stretches["thread"] == stall.thread]
    later = rows[rows["time_ns"] + rows["span_ns"] > stall.time_ns + stall.span_ns]
    return stall.cause is TurnCause.IO and bool(later["idle_ns"].sum() < _LEAST_IDLE_NS)


def _sync_calls(profile: Profile, whole: Profile) -> Iterator[Finding]:
    for call in sync_calls(profile, whole):
        wall = max(_wall_ns(profile, whole, call.thread), call.total_ns)
        if is_batch_tool(whole) and call.total_ns < _BLOCKING_SHARE * (whole.run.wall_ns or 0):
            continue
        states = thread_states(profile).get(call.thread)
        # A server that is mostly idle still makes its requests wait.
        least = _BLOCKING_SHARE * wall
        if states and call.is_needless:
            least = min(least, _SHARE_OF_SERVING * (states.running + states.blocked))
        if (
            call.longest_ns < SHORTEST_STALL_NS
            and call.later_ns < max(least, SHORTEST_STALL_NS)
            and call.total_ns < max(_BLOCKING_SHARE_AT_START * wall, SHORTEST_WAIT_NS)
        ):
            continue
        known: dict[str, Value | float | None] = {
            "callee": call.callee,
            "place": Place(call.at.line) if call.at.line else None,
            "running_ns": call.running_ns,
            "in_request": call.in_request,
            "route": call.route,
            "unsure": bool(call.at.unsure),
        }
        arguments = {"count": call.waits} | {name: x for name, x in known.items() if x}
        yield Finding("sync-call", call.at.function, call.at, call.total_ns, wall, arguments)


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
