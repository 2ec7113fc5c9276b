"""What each route, or each value of another label, cost in every kind of time; and its requests."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.amounts import is_timed
from truestack.analysis.hotspots import holders
from truestack.analysis.nodes import NO_NODE, innermost, leaves_of
from truestack.analysis.overhead import profiler_samples
from truestack.analysis.selection import one_event, one_metric, with_samples
from truestack.analysis.sharing import per_profile
from truestack.model.frames import Function, Owner
from truestack.model.metrics import ROUTE, UNSURE, Metric
from truestack.model.profile import Profile

TIMES = (Metric.CPU, Metric.BLOCKED, Metric.AWAITED)
SIZES = (Metric.ALLOCATED, Metric.RETAINED)


class LabelCost(NamedTuple):
    # None for what lacks the label.
    value: str | None
    requests: int
    # From arrival to response: of all its requests, and of the slowest that was kept by itself.
    latency_ns: int
    slowest_ns: int | None
    # For each of `TIMES`.
    times_ns: dict[Metric, int]
    # The share of those times whose labels may be wrong.
    unsure: float
    # In bytes, for those of `SIZES` that the profile has.
    sizes: dict[Metric, int]
    # Those of its requests that are open, as `Request` has it.
    open_requests: int


class Request(NamedTuple):
    id: int
    thread: int
    route: str | None
    time_ns: int
    span_ns: int
    # For each of `TIMES`. Awaits that run side by side add up to more than `span_ns`.
    times_ns: dict[Metric, int]
    # The part of `span_ns` in which its thread's loop was stalled, by whichever work.
    stalled_ns: int
    # It had no answer when the recording ended, and `times_ns` lacks its pending awaits.
    is_open: bool

    @property
    def metric(self) -> Metric:
        """The one that shows the most of it."""
        return max(self.times_ns, key=self.times_ns.__getitem__)


def label_costs(profile: Profile, key: str = ROUTE) -> list[LabelCost]:
    """Those with the most time first, and last what lacks the label. Any metric may be shown."""
    sets = list(map(dict, profile.label_sets))
    numbers: dict[str | None, int] = {}
    group = np.array([numbers.setdefault(each.get(key), len(numbers)) for each in sets], np.intp)
    is_unsure, size = np.array([UNSURE in each for each in sets], np.bool_), len(numbers)
    times, doubted = {}, np.zeros(size)
    for metric, rows in _timed_rows(profile).items():
        of_labels = np.bincount(rows["labels"], rows["value"], len(sets))
        times[metric] = np.bincount(group, of_labels, size)
        doubted += np.bincount(group, of_labels * is_unsure, size)
    sizes = {
        metric: np.bincount(group[rows["labels"]], rows["value"], size)
        for metric in SIZES
        if metric in profile.metrics
        for rows in [one_metric(profile, metric).samples]
    }
    requests, totals = profile.requests, np.sum(list(times.values()), axis=0)
    of_request, single = group[requests["labels"]], requests["count"] == 1
    counts = np.bincount(of_request, requests["count"], size)
    still_open = np.bincount(of_request, requests["is_open"], size)
    latencies = np.bincount(of_request, requests["span_ns"], size)
    slowest = np.full(size, -1, np.int64)
    np.maximum.at(slowest, of_request[single], requests["span_ns"][single])
    found = [
        LabelCost(
            value,
            int(counts[i]),
            int(latencies[i]),
            int(slowest[i]) if slowest[i] >= 0 else None,
            {metric: int(column[i]) for metric, column in times.items()},
            float(doubted[i] / (totals[i] or 1)),
            {metric: int(column[i]) for metric, column in sizes.items()},
            int(still_open[i]),
        )
        for value, i in numbers.items()
        if counts[i] or totals[i] or any(column[i] for column in sizes.values())
    ]
    return sorted(found, key=lambda row: (row.value is None, -sum(row.times_ns.values())))


def main_functions(
    profile: Profile, key: str, costs: Sequence[LabelCost]
) -> dict[str | None, Function]:
    """By value, where most of its largest time went: in the program's own code, if there is any."""
    values, found = [dict(labels).get(key) for labels in profile.label_sets], {}
    for metric, timed in _timed_rows(profile).items():
        rows = timed[~profiler_samples(with_samples(profile, timed))]
        wanted = {row.value for row in costs if row.times_ns[metric] == max(row.times_ns.values())}
        if not wanted or not len(rows):
            continue
        held = holders(with_samples(profile, rows))
        own = innermost(held.profile, lambda f: f.owner is Owner.OWN)[leaves_of(held.profile)]
        functions = held.labels[np.where(own == NO_NODE, held.holder, own)]
        for value in wanted:
            chosen = np.array([each == value for each in values], np.bool_)[rows["labels"]]
            if chosen.any():
                sums = np.bincount(functions[chosen], rows["value"][chosen])
                found[value] = held.functions[sums.argmax()]
    return found


def slowest_requests(
    profile: Profile, limit: int | None = None, whole: Profile | None = None
) -> list[Request]:
    """Those that can be opened. Filters choose requests, whose times are then from `whole`."""
    rows = profile.requests[profile.requests["id"] != 0]
    rows = rows[np.argsort(-rows["span_ns"], kind="stable")[:limit]]
    if not len(rows):
        return []
    ids, times = np.unique(rows["id"]), {}
    for metric, samples in _timed_rows(whole or profile).items():
        served = samples[np.isin(samples["request"], ids)]
        sums = np.bincount(np.searchsorted(ids, served["request"]), served["value"], len(ids))
        times[metric] = sums[np.searchsorted(ids, rows["id"])].astype(np.int64).tolist()
    routes = [dict(labels).get(ROUTE) for labels in profile.label_sets]
    stalled = _time_in_stalls(rows, (whole or profile).stalls).tolist()
    fields = rows[["id", "thread", "labels", "time_ns", "span_ns", "is_open"]].tolist()
    return [
        Request(
            id_,
            thread,
            routes[labels],
            start,
            span,
            {m: times[m][i] for m in TIMES},
            stalled[i],
            bool(is_open),
        )
        for i, (id_, thread, labels, start, span, is_open) in enumerate(fields)
    ]


def _time_in_stalls(requests: NDArray[np.void], stalls: NDArray[np.void]) -> NDArray[np.int64]:
    found = np.zeros(len(requests), np.int64)
    for thread in np.unique(stalls["thread"]):
        own, turns = requests["thread"] == thread, stalls[stalls["thread"] == thread]
        edges = np.column_stack([turns["time_ns"], turns["time_ns"] + turns["span_ns"]]).ravel()
        edges = np.maximum.accumulate(edges)
        # At each edge, for how long the thread has been stalled so far.
        so_far = np.cumsum(np.diff(edges, prepend=edges[0]) * (np.arange(len(edges)) % 2))
        starts, spans = requests["time_ns"][own], requests["span_ns"][own]
        before, after = np.interp([starts, starts + spans], edges, so_far)
        found[own] = np.rint(after - before)
    return found


@per_profile
def _timed_rows(profile: Profile) -> dict[Metric, NDArray[np.void]]:
    shown = {metric: one_event(one_metric(profile, metric)) for metric in TIMES}
    return {m: each.samples if is_timed(each) else each.samples[:0] for m, each in shown.items()}
