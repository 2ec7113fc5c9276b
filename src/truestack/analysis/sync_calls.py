"""The calls for which an event loop stands still, by the function of the user's that makes them.

Most are blocked time. But a call such as `pbkdf2Sync`, or a read from the page cache, keeps the
thread running, and that is a fault too where requests wait for the loop.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.amounts import is_cpu_time
from truestack.analysis.hotspots import USER_OWNERS, holders
from truestack.analysis.nodes import (
    NO_NODE,
    innermost,
    innermost_managed,
    lookup,
    node_roles,
    nodes_where,
)
from truestack.analysis.owners import working_for
from truestack.analysis.selection import one_event, one_metric, with_samples
from truestack.analysis.sharing import per_profile
from truestack.analysis.spans import sample_spans
from truestack.analysis.thread_states import has_loop, must_respond
from truestack.analysis.turn_causes import CAUSES, LOADING, NO_CAUSE, node_causes
from truestack.model.frames import Frame, Function, Owner
from truestack.model.metrics import ROUTE, Metric
from truestack.model.passes import nearest
from truestack.model.profile import Profile
from truestack.model.traits import Role, TurnCause
from truestack.model.wall_time import SHORTEST_STALL_NS

_LOADING = [CAUSES.index(cause) for cause in LOADING]
_REQUEST = CAUSES.index(TurnCause.REQUEST)


class SyncCall(NamedTuple):
    """Where its calls differ, the fields tell of those with the most time."""

    at: Frame
    callee: Function | None
    thread: int
    total_ns: float
    # The part of that in which the thread ran, and the part after the program had loaded.
    running_ns: float
    later_ns: float
    # How many waits it has, and the longest after the program had loaded.
    waits: int
    longest_ns: int
    # It mostly calls a function that has an asynchronous twin, in a thread that serves requests.
    is_needless: bool
    in_request: bool
    route: str | None


def sync_calls(profile: Profile, whole: Profile) -> Iterator[SyncCall]:
    """Heaviest first, down to the length of a stall. `whole` is the profile before filters."""
    blocked, servers = one_metric(profile, Metric.BLOCKED), serving_threads(whole)
    rows = np.concatenate([_waits(blocked, whole), _work(profile, whole, servers)])
    if not len(rows):
        return
    causes, values = node_causes(whole)[rows["stack"]], rows["value"]
    is_later, is_running = ~np.isin(causes, _LOADING), rows["metric"] == Metric.CPU
    routes = [dict(labels).get(ROUTE) for labels in profile.label_sets]
    has_route = np.array([each is not None for each in routes])[rows["labels"]]
    in_request = (causes == _REQUEST) | (rows["request"] > 0) | has_route
    has_twin = _in_sync_function(whole)[rows["stack"]]
    held = holders(with_samples(blocked, rows))
    holder, callee = held.labels[held.holder], lookup(held.labels, held.callee)
    is_users = np.array([each.owner in USER_OWNERS for each in held.functions], np.bool_)
    frames = held.profile.stack_frame[held.holder]
    has_line = np.array([bool(each.line) for each in held.profile.frames])[frames]
    sums = np.bincount(holder, values * is_users[holder])
    for index in np.argsort(-sums, kind="stable")[: np.count_nonzero(sums >= SHORTEST_STALL_NS)]:
        own, total = holder == index, float(sums[index])
        called, thread, labels = (
            _heaviest(column, values, own) for column in (callee, rows["thread"], rows["labels"])
        )
        # Some tiers have no lines, and another call of the same function then tells the place.
        placed = own & has_line & (callee == called)
        frame = _heaviest(frames, values, placed if placed.any() else own)
        yield SyncCall(
            at=held.profile.frames[frame],
            callee=None if called == NO_NODE else held.functions[called],
            thread=thread,
            total_ns=total,
            running_ns=float(values[own & is_running].sum()),
            later_ns=float(values[own & is_later].sum()),
            waits=int(rows["count"][own & ~is_running].sum()),
            longest_ns=int(sample_spans(rows[own & is_later]).max(initial=0)),
            is_needless=thread in servers and bool(2 * values[own & has_twin].sum() > total),
            in_request=bool(2 * values[own & in_request].sum() > total),
            route=routes[labels],
        )


def _heaviest(
    column: NDArray[np.int32], values: NDArray[np.int64], chosen: NDArray[np.bool_]
) -> int:
    return int(np.bincount(column[chosen] + 1, values[chosen]).argmax()) - 1


@per_profile
def serving_threads(whole: Profile) -> list[int]:
    is_request, threads = node_causes(whole) == _REQUEST, set(whole.requests["thread"].tolist())
    for rows in (whole.samples, whole.other_samples) if is_request.any() else ():
        threads.update(np.unique(rows["thread"][is_request[rows["stack"]]]).tolist())
    return [thread for thread in threads if must_respond(whole, thread)]


def _waits(blocked: Profile, whole: Profile) -> NDArray[np.void]:
    rows = blocked.samples
    threads = [t for t in np.unique(rows["thread"]).tolist() if must_respond(whole, t)]
    on_loop = np.isin(rows["thread"], [t for t in threads if has_loop(whole, t)])
    on_loop |= np.isin(rows["thread"], threads) & (node_causes(whole)[rows["stack"]] != NO_CAUSE)
    return rows[on_loop & ~_is_engines_wait(blocked)] if on_loop.any() else rows[:0]


def _is_engines_wait(blocked: Profile) -> NDArray[np.bool_]:
    """The engine waits for its helpers and its own locks, and those are no calls of the program."""
    held = holders(blocked)
    found: NDArray[np.bool_] = lookup(node_roles(held.profile) == Role.LOCKS, held.callee, False)
    return found | working_for(blocked, Owner.GC) | working_for(blocked, Owner.COMPILER)


def _work(profile: Profile, whole: Profile, servers: list[int]) -> NDArray[np.void]:
    """CPU samples of a server, in a synchronous function that the user's code called itself."""
    on_cpu = one_event(one_metric(profile, Metric.CPU)) if servers else profile
    if not (servers and is_cpu_time(on_cpu)):
        return profile.samples[:0]
    rows = on_cpu.samples
    counts = _in_sync_function(whole)[rows["stack"]] & np.isin(rows["thread"], servers)
    counts &= ~np.isin(node_causes(whole)[rows["stack"]], _LOADING)
    return rows.compress(counts & ~working_for(on_cpu, Owner.GC))


@per_profile
def _in_sync_function(profile: Profile) -> NDArray[np.bool_]:
    """For each node. One that the runtime calls, as it does to load a module, does not count."""
    users = innermost(profile, lambda function: function.owner in USER_OWNERS)
    caller = lookup(innermost_managed(profile), profile.stack_parent)
    is_call = nodes_where(profile, profile.traits.is_sync_call) & (caller == users) & (users >= 0)
    is_inside: NDArray[np.bool_] = nearest(profile.stack_parent, is_call) > users
    return is_inside
