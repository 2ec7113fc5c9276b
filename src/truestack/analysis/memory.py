"""How large each process and heap was over time, and what the collector's pauses came to."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.sharing import per_profile
from truestack.analysis.thread_states import leading_thread, thread_states
from truestack.model.memory import Collection, Gauge
from truestack.model.profile import Profile

# Of their time, beyond which pauses count as estimated. Those just before an exit often are.
ESTIMATED_SHARE = 0.1
# Of a thread's busy time.
_HEAVY_SHARE = 0.1
_LEAST_HEAVY_PAUSES_NS = 50_000_000


class Level(NamedTuple):
    """One or more readings of a gauge, of a thread's heap or of its whole process."""

    thread: int
    gauge: Gauge
    times_ns: NDArray[np.int64]
    sizes: NDArray[np.int64]

    @property
    def start(self) -> int:
        return int(self.sizes[0])

    @property
    def peak(self) -> int:
        return int(self.sizes.max())

    @property
    def end(self) -> int:
        return int(self.sizes[-1])


class Pauses(NamedTuple):
    """A thread's collections of one kind."""

    thread: int
    kind: Collection
    collections: int
    total_ns: int
    longest_ns: int
    # Much of it is from samples, which miss the shortest.
    estimated: bool
    # Some are known only by their sum, in which a longer one could hide.
    may_be_longer: bool


@per_profile
def levels(profile: Profile) -> list[Level]:
    """The largest first."""
    found = [
        Level(thread, Gauge(gauge), rows["time_ns"], rows["bytes"])
        for thread, gauge, rows in _grouped(profile.memory, "gauge")
    ]
    return sorted(found, key=lambda level: -level.peak)


def pauses(profile: Profile) -> list[Pauses]:
    """By thread, and then minor before major."""
    return [
        Pauses(
            thread,
            Collection(kind),
            int(rows["count"].sum()),
            int(rows["span_ns"].sum()),
            int(rows["longest_ns"].max()),
            bool(
                rows["span_ns"][rows["exact"] == 0].sum() > ESTIMATED_SHARE * rows["span_ns"].sum()
            ),
            bool((rows["span_ns"][rows["count"] > 1] > rows["longest_ns"].max()).any()),
        )
        for thread, kind, rows in _grouped(profile.collections, "kind")
    ]


def largest_process(profile: Profile) -> dict[Gauge, Level]:
    """Its resident memory, and the gauges of its largest heap."""
    found = levels(profile)
    own = [each for each in found if _process(profile, each) == _process(profile, found[0])]
    heap = next((each.thread for each in own if each.gauge is not Gauge.RESIDENT), None)
    return {e.gauge: e for e in reversed(own) if e.gauge is Gauge.RESIDENT or e.thread == heap}


def gauges_of(profile: Profile, thread: int) -> dict[Gauge, Level]:
    """Those of its heap, and the resident memory of its process."""
    process = profile.threads[thread].process
    own = [each for each in levels(profile) if _process(profile, each) == process]
    return {e.gauge: e for e in own if e.gauge is Gauge.RESIDENT or e.thread == thread}


def most_paused_thread(profile: Profile) -> int | None:
    rows = profile.collections
    return int(np.bincount(rows["thread"], rows["span_ns"] + 1).argmax()) if len(rows) else None


def paused_share(profile: Profile, thread: int) -> float | None:
    """Of the time for which the thread was not idle. A pause includes any wait for a CPU."""
    states, rows = thread_states(profile).get(thread), profile.collections
    if states is None or states.wall == states.idle:
        return None
    return min(
        int(rows["span_ns"][rows["thread"] == thread].sum()) / (states.wall - states.idle), 1
    )


def collects_heavily(profile: Profile) -> bool:
    if (thread := most_paused_thread(profile)) is None:
        return False
    total = sum(each.total_ns for each in pauses(profile) if each.thread == thread)
    return total >= _LEAST_HEAVY_PAUSES_NS and (paused_share(profile, thread) or 0) >= _HEAVY_SHARE


def is_elsewhere(profile: Profile, thread: int) -> bool:
    """Whether a view must name the thread, since a reader would take it for the main one."""
    leading = leading_thread(profile)
    return len(profile.processes) > 1 if leading is None else thread != leading


def pauses_within(profile: Profile, thread: int, start: int, end: int) -> dict[Collection, int]:
    """By kind, the time for which collections paused a thread in that range."""
    starts, longest = _starts_and_longest(profile)
    rows = profile.collections[starts.searchsorted(start - longest) : starts.searchsorted(end)]
    rows = rows[rows["thread"] == thread]
    times, spans = rows["time_ns"], rows["span_ns"]
    clipped = np.maximum(np.minimum(times + spans, end) - np.maximum(times, start), 0)
    inside = np.where(rows["count"] == 1, clipped, spans * (times >= start))
    sums = np.bincount(rows["kind"], inside, len(Collection))
    return {kind: min(int(sums[kind]), end - start) for kind in Collection}


@per_profile
def _starts_and_longest(profile: Profile) -> tuple[NDArray[np.int64], int]:
    rows = profile.collections
    return rows["time_ns"].copy(), int(rows["span_ns"][rows["count"] == 1].max(initial=0))


def _process(profile: Profile, level: Level) -> int:
    return profile.threads[level.thread].process


def _grouped(rows: NDArray[np.void], column: str) -> Iterator[tuple[int, int, NDArray[np.void]]]:
    keys = rows["thread"].astype(np.int64) << 8 | rows[column]
    order = np.argsort(keys, kind="stable")
    distinct, firsts = np.unique(keys[order], return_index=True)
    for key, group in zip(distinct.tolist(), np.split(rows[order], firsts[1:]), strict=False):
        yield key >> 8, key & 0xFF, group
