"""Loops that wait for one thing after another, as with a query for each row."""

from typing import NamedTuple

import numpy as np

from truestack.analysis.nodes import NO_NODE, lookup
from truestack.analysis.selection import one_metric
from truestack.analysis.spans import sample_spans
from truestack.analysis.thread_states import thread_states
from truestack.model.frames import Frame, Owner
from truestack.model.metrics import ROUTE, Metric
from truestack.model.passes import nearest
from truestack.model.profile import Profile

_MOST_LOOPS = 100


class AwaitLoop(NamedTuple):
    # With the line of the `await`.
    at: Frame
    # In the turns after each first, less what a loop further in accounts for.
    repeated_ns: int
    # The longest of those waits.
    longest_ns: int
    # For each time that the loop was entered.
    turns: float
    entries: int
    # The route with the most of `repeated_ns`, and the share of its awaited time that this is.
    route: str | None
    share: float
    # It serves no request, and is what its thread does for most of its life, as polling is.
    is_lifelong: bool
    # It was entered only once, and then did more of other things than of waiting.
    mostly_works: bool


def await_loops(profile: Profile) -> list[AwaitLoop]:
    """Those in the program's own code, heaviest first, for a profile that is not folded."""
    places = [
        Frame(each.function, each.line) if each.function.owner is Owner.OWN else None
        for each in profile.frames
    ]
    repeats = np.array([each.repeats for each in profile.frames], np.bool_)
    loops = list(dict.fromkeys(filter(None, map(places.__getitem__, np.flatnonzero(repeats)))))
    if not loops:
        return []
    numbers = {place: number for number, place in enumerate(loops)}
    of_frame = [NO_NODE if place is None else numbers.get(place, NO_NODE) for place in places]
    of_node = np.array(of_frame, np.int32)[profile.stack_frame]
    repeats = repeats[profile.stack_frame] & (of_node != NO_NODE)
    rows, parents = one_metric(profile, Metric.AWAITED).samples, profile.stack_parent
    charged = lookup(of_node, nearest(parents, repeats)[rows["stack"]])
    sums = np.bincount(charged + 1, rows["value"], len(loops) + 1)[1:]

    routes = [dict(labels).get(ROUTE) for labels in profile.label_sets]
    names = {route: number for number, route in enumerate(dict.fromkeys(routes))}
    route_of = np.array([names[route] for route in routes], np.intp)[rows["labels"]]
    of_routes = np.bincount(route_of, rows["value"], len(names))
    found = []
    for loop in np.argsort(-sums, kind="stable")[: min(np.count_nonzero(sums), _MOST_LOOPS)]:
        node = nearest(parents, of_node == loop)[rows["stack"]]
        within = rows[node != NO_NODE]
        entries = int(within["count"][~repeats[node[node != NO_NODE]]].sum())
        awaited = int(within["value"].sum())
        span = int((within["time_ns"] + sample_spans(within)).max() - within["time_ns"].min())
        by_route = np.bincount(route_of[charged == loop], rows["value"][charged == loop])
        route = list(names)[by_route.argmax()]
        states = thread_states(profile).get(int(within["thread"][0]))
        life = states.wall if states else profile.run.wall_ns or span
        found.append(
            AwaitLoop(
                loops[loop],
                int(sums[loop]),
                int(sample_spans(rows[charged == loop]).max()),
                int(within["count"].sum()) / max(entries, 1),
                entries,
                route,
                float(by_route.max() / of_routes[by_route.argmax()]),
                route is None and 2 * (awaited / entries if entries > 1 else span) > life,
                entries <= 1 and 2 * awaited < span,
            )
        )
    return found
