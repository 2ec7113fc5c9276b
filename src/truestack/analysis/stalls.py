"""Explains each long turn of an event loop by the CPU samples and the waits that fall in it."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.amounts import is_cpu_time
from truestack.analysis.doubts import unsure_nodes
from truestack.analysis.hotspots import holders
from truestack.analysis.memory import pauses_within
from truestack.analysis.nodes import NO_NODE, leaves_of, lookup, nodes_where
from truestack.analysis.owners import working_for
from truestack.analysis.selection import one_event, one_metric, with_samples
from truestack.analysis.sharing import per_profile
from truestack.analysis.spans import rows_in_stalls, samples_in_stalls
from truestack.analysis.thread_states import must_respond
from truestack.analysis.turn_causes import CAUSES, NO_CAUSE, node_causes
from truestack.model.adoption import is_evaluated, with_adopted
from truestack.model.frames import Frame, Function, Owner
from truestack.model.memory import Collection
from truestack.model.metrics import ROUTE, UNSURE, Metric
from truestack.model.passes import nearest, outermost
from truestack.model.profile import Profile
from truestack.model.traits import TurnCause


class Activity(StrEnum):
    RUNNING = "running"
    GC = "gc"
    BLOCKED = "blocked"
    QUEUED = "queued"


class Stall(NamedTuple):
    thread: int
    time_ns: int
    span_ns: int
    error_ns: int
    # What began the work that took the most of it.
    cause: TurnCause | None
    # The program's own functions that were on the stack for most of it, innermost first.
    stack: tuple[Frame, ...]
    # The first of these rests on unsure frames, or on samples of less than half of the stall.
    unsure: bool
    # What is not the program's own, and ran or waited for most of it, such as execSync.
    callee: Function | None
    # The route that most of it served for sure.
    route: str | None
    # Running leaves out the collector. They need not add up to `span_ns`.
    parts_ns: dict[Activity, int]
    # The range of time that it shares with no other: neighbours may overlap by their errors.
    alone_ns: tuple[int, int]
    # If collections paused the thread for most of it: the kind that did so for longest.
    collection: Collection | None = None

    @property
    def function(self) -> Function | None:
        return self.stack[0].function if self.stack else None

    @property
    def mostly(self) -> Activity | None:
        if self.collection is not None:
            return Activity.GC
        return next((part for part, ns in self.parts_ns.items() if 2 * ns > self.span_ns), None)

    @property
    def metric(self) -> Metric:
        """The one that shows the most of it."""
        on_cpu = self.parts_ns[Activity.RUNNING] + self.parts_ns[Activity.GC]
        return Metric.BLOCKED if self.parts_ns[Activity.BLOCKED] > on_cpu else Metric.CPU


@per_profile
def _explained(whole: Profile) -> dict[tuple[int, int], Stall]:
    return {(each.thread, each.time_ns): each for each in _Explainer(whole).stalls()}


def stalls(profile: Profile, whole: Profile | None = None) -> list[Stall]:
    """In order of time, for a profile that is not folded.

    Filters choose stalls and never change one, so each is explained from `whole`.
    """
    if not len(profile.stalls):
        return []
    explained = _explained(whole or profile)
    return [explained[key] for key in profile.stalls[["thread", "time_ns"]].tolist()]


def notable_stalls(profile: Profile, whole: Profile) -> list[Stall]:
    """Without those in which a thread that need not respond only waited, as workers do."""
    responds = {t: must_respond(whole, t) for t in set(profile.stalls["thread"].tolist())}
    found = stalls(profile, whole)
    return [x for x in found if responds[x.thread] or x.mostly is not Activity.BLOCKED]


class _Explainer:
    def __init__(self, whole: Profile) -> None:
        on_cpu = one_event(one_metric(whole, Metric.CPU))
        timed = on_cpu.samples if is_cpu_time(on_cpu) else on_cpu.samples[:0]
        rows = np.concatenate([timed, one_metric(whole, Metric.BLOCKED).samples])
        rows = rows[np.argsort(rows["time_ns"], kind="stable")]
        self._whole, self._rows = whole, rows
        both = with_samples(whole, rows)
        self._causes = node_causes(whole)[rows["stack"]]
        self._in_gc = working_for(both, Owner.GC) & (rows["metric"] == Metric.CPU)

        held = holders(both)
        self._profile, self._functions = held.profile, held.functions
        self._labels, parents = held.labels, held.profile.stack_parent
        # The user cannot change the code that a package generates.
        adopted = with_adopted(held.profile, is_evaluated, (Owner.DEPENDENCY,))
        is_own = nodes_where(adopted, lambda f: f.owner is Owner.OWN and not f.internal)
        # Each function counts once in a stack, so this leads from one to the next that is new.
        first_call = nearest(parents, is_own & outermost(parents, held.labels))
        leaves = leaves_of(held.profile)
        self._innermost, self._outwards = first_call[leaves], lookup(first_call, parents)
        self._doubts = nearest(parents, unsure_nodes(held.profile))[leaves]
        self._callees = lookup(held.labels, np.where(is_own[held.holder], held.callee, held.holder))

        sets = list(map(dict, whole.label_sets))
        routes = [None if UNSURE in labels else labels.get(ROUTE) for labels in sets]
        self._routes = list(dict.fromkeys(routes))
        numbers = {route: number for number, route in enumerate(self._routes)}
        self._route_of_labels = np.array([numbers[route] for route in routes], np.intp)

    def stalls(self) -> Iterator[Stall]:
        turns, stretches = self._whole.stalls, self._whole.stretches
        around = rows_in_stalls(stretches, stretches["span_ns"], turns)
        found = samples_in_stalls(self._rows, turns)
        for turn, (rows, weights), near, alone in zip(
            turns, found, around, _alone(turns), strict=True
        ):
            thread, start, span = (int(turn[key]) for key in ("thread", "time_ns", "span_ns"))
            seen = int(weights.sum())
            blocked = int(weights[self._rows["metric"][rows] == Metric.BLOCKED].sum())
            in_gc = int(weights[self._in_gc[rows]].sum())
            # A stretch does not say when it was queued, so it gives only the most that can be.
            queued = max(min(span - seen, int(stretches["queued_ns"][near].sum())), 0)
            stack, is_doubted = self._stack(rows, weights)
            causes = self._causes[rows]
            known = causes != NO_CAUSE
            cause = _heaviest(causes[known], weights[known], 0)
            callee = _heaviest(self._callees[rows], weights, seen / 2)
            route = _heaviest(self._route_of_labels[self._rows["labels"][rows]], weights, seen / 2)
            paused = pauses_within(self._whole, thread, start, start + span)
            # A pause is long on a machine that does not run it.
            was_collection = 2 * sum(paused.values()) > span > 2 * queued
            yield Stall(
                thread,
                start,
                span,
                int(turn["error_ns"]),
                None if cause is None else CAUSES[cause],
                stack,
                bool(stack) and (is_doubted or 2 * (seen + queued) < span),
                None if callee is None or callee == NO_NODE else self._functions[callee],
                None if route is None else self._routes[route],
                {
                    Activity.RUNNING: seen - blocked - in_gc,
                    Activity.GC: in_gc,
                    Activity.BLOCKED: blocked,
                    Activity.QUEUED: queued,
                },
                alone,
                max(paused, key=paused.__getitem__) if was_collection else None,
            )

    def _stack(
        self, rows: NDArray[np.intp], weights: NDArray[np.int64]
    ) -> tuple[tuple[Frame, ...], bool]:
        """The own functions with most of the weight, and whether the first owes that to doubts."""
        half = weights.sum() / 2
        starts, start_of_row = np.unique(self._innermost[rows], return_inverse=True)
        # A row for each distinct stack, with its own functions' nodes from the innermost outwards.
        levels = [starts]
        while (levels[-1] != NO_NODE).any():
            levels.append(lookup(self._outwards, levels[-1]))
        nodes, sums = np.column_stack(levels), np.bincount(start_of_row, weights)
        labels = lookup(self._labels, nodes)
        totals = np.bincount(labels.ravel() + 1, np.repeat(sums, len(levels)))
        has_most = (totals[labels + 1] > half) & (labels != NO_NODE)
        if not has_most.any():
            return (), False
        deepest = nodes[np.arange(len(nodes)), has_most.argmax(axis=1)]
        deepest = np.where(has_most.any(axis=1), deepest, NO_NODE)
        votes = lookup(self._labels, deepest)
        function = _heaviest(votes[votes != NO_NODE], sums[votes != NO_NODE], 0)
        typical = int(np.argmax(np.where(votes == function, sums, -1)))
        frames = self._profile.stack_frame[nodes[typical, has_most[typical]]]

        its_node = np.where(labels == function, nodes, NO_NODE).max(axis=1)[start_of_row]
        is_sure = (its_node != NO_NODE) & (self._doubts[rows] < its_node)
        stack = tuple(self._profile.frames[frame] for frame in frames.tolist())
        return stack, bool(weights[is_sure].sum() <= half)


def _alone(turns: NDArray[np.void]) -> list[tuple[int, int]]:
    starts, ends = turns["time_ns"].copy(), turns["time_ns"] + turns["span_ns"]
    for thread in np.unique(turns["thread"]):
        own = np.flatnonzero(turns["thread"] == thread)
        starts[own[1:]] = np.maximum(starts[own[1:]], ends[own[:-1]])
        ends[own[:-1]] = np.minimum(ends[own[:-1]], turns["time_ns"][own[1:]])
    return list(zip(starts.tolist(), ends.tolist(), strict=True))


def _heaviest(values: NDArray[np.integer], weights: NDArray[np.number], above: float) -> int | None:
    """The value with the most weight, if that is `above` so much."""
    distinct, index = np.unique(values, return_inverse=True)
    sums = np.bincount(index, weights.astype(np.float64))
    return int(distinct[sums.argmax()]) if len(sums) and sums.max() > above else None
