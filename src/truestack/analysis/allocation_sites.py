"""What each line allocated, and how much of that each reading of a heap found alive."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.amounts import byte_step, largest_step
from truestack.analysis.doubts import unsure_nodes
from truestack.analysis.hotspots import holders
from truestack.analysis.lines import LONG_LINE
from truestack.analysis.nodes import NO_NODE, innermost, leaves_of, lookup
from truestack.analysis.selection import with_samples
from truestack.analysis.sharing import per_profile
from truestack.analysis.trends import LEAST_READINGS, Course, Trend, course
from truestack.analysis.unread_time import Unread, followed_up, unread_after
from truestack.model.frames import OUTSIDE_HEAP, Frame, Function, Kind, Owner
from truestack.model.metrics import ROUTE, UNSURE, Metric
from truestack.model.passes import nearest
from truestack.model.profile import Profile

# A last reading that has lost this share may have been taken after the program let go of its data.
_RELEASED_SHARE = 0.1
_ONLY_LINE_SHARE = 0.8
# Two lines take turns, and do not run side by side, if their samples alternate no more than this.
_FEW_TURNS, _TURNS_A_SAMPLE = 4, 0.2
_NOTABLE_SHARE = 0.01
# A few samples have no course to speak of.
_LEAST_NOTABLE = 2 << 20
_MOST_NOTABLE = 8

_Groups = tuple[NDArray[np.intp], ...]


class Site(NamedTuple):
    """A line that allocates, on one thread. Runtime code counts for the line that called it."""

    at: Frame
    thread: int
    allocated: int
    # For each of the heap's readings.
    sizes: NDArray[np.float64]
    # None if the heap was never read.
    course: Course | None
    # The part of `allocated` that died, or with no reading at all, that cannot have lived on.
    garbage: int
    # Each of these holds for most of what it retained, or else of what it allocated.
    # Where `at` is not the program's own: the innermost frame that is.
    caller: Frame | None
    route: str | None
    is_outside_heap: bool
    unsure: bool

    @property
    def retained(self) -> int:
        return int(self.sizes[-1]) if len(self.sizes) else 0

    @property
    def grows(self) -> bool:
        return self.course is not None and self.course.trend is Trend.GROWING

    @property
    def peak(self) -> int:
        return int(self.sizes.max(initial=0))


class Heap(NamedTuple):
    thread: int
    # Of its readings, and what each found in all.
    times_ns: NDArray[np.int64]
    sizes: NDArray[np.float64]
    course: Course | None
    sites: list[Site]
    # None if it was never read.
    unread: Unread | None


def reading_times(profile: Profile) -> dict[int, NDArray[np.int64]]:
    """By thread, in order."""
    rows = profile.all_samples
    rows = rows[rows["metric"] == Metric.RETAINED]
    threads = np.unique(rows["thread"]).tolist()
    return {thread: np.unique(rows["time_ns"][rows["thread"] == thread]) for thread in threads}


@per_profile
def heaps(profile: Profile) -> list[Heap]:
    """For a profile that is not folded, whichever metric it shows."""
    if not {Metric.ALLOCATED, Metric.RETAINED} & set(profile.metrics):
        return []
    return list(_Census(profile).heaps())


def allocation_sites(profile: Profile) -> list[Site]:
    """Those that held the most come first."""
    found = [site for heap in heaps(profile) for site in heap.sites]
    return sorted(found, key=lambda site: (-site.peak, -site.allocated))


def notable_sites(profile: Profile) -> list[Site]:
    """The few whose trend is worth showing: those that grow, and then those that held the most."""
    least = _NOTABLE_SHARE * sum(heap.sizes.max(initial=0) for heap in heaps(profile))
    sites = [site for site in allocation_sites(profile) if len(site.sizes) >= LEAST_READINGS]
    sites = [site for site in sites if site.grows or site.peak >= max(least, _LEAST_NOTABLE)]
    return sorted(sites, key=lambda site: not site.grows)[:_MOST_NOTABLE]


class _Census:
    def __init__(self, profile: Profile) -> None:
        rows = profile.all_samples
        rows = rows[np.isin(rows["metric"], (Metric.ALLOCATED, Metric.RETAINED))]
        self._profile, self._rows = profile, rows[rows["count"] > 0]
        self._largest_step = largest_step(self._rows)
        self._largest_process = int(profile.memory["bytes"].max(initial=0))

        held = holders(with_samples(profile, self._rows))
        ready, leaves = held.profile, leaves_of(held.profile)
        self._places: dict[Frame, int] = {}
        nodes = np.unique(held.holder)
        self._place = self._numbered(
            held.holder,
            nodes,
            [
                ready.frames[ready.stack_frame[n]]._replace(function=held.functions[held.labels[n]])
                for n in nodes.tolist()
            ],
        )
        own = innermost(ready, lambda f: f.owner is Owner.OWN and not f.internal)[leaves]
        own = np.where(own < held.holder, own, NO_NODE)
        nodes = np.unique(own[own != NO_NODE])
        self._caller = self._numbered(
            own, nodes, [ready.frames[i] for i in ready.stack_frame[nodes]]
        )
        self._is_unsure = nearest(ready.stack_parent, unsure_nodes(ready))[leaves] >= held.holder
        self._unread: dict[tuple[int, int], Unread] = {}
        self._return_inlined(ready, leaves)
        self._lend_lines()
        self._is_outside = innermost(ready, lambda f: f == OUTSIDE_HEAP.function)[leaves] != NO_NODE

        sets = list(map(dict, profile.label_sets))
        routes = [None if UNSURE in labels else labels.get(ROUTE) for labels in sets]
        self._routes = list(dict.fromkeys(routes))
        numbers = {route: number for number, route in enumerate(self._routes)}
        self._route = np.array([numbers[route] for route in routes])[self._rows["labels"]]

    def _numbered(
        self, of_rows: NDArray[np.int32], nodes: NDArray[np.int32], frames: list[Frame]
    ) -> NDArray[np.int32]:
        """For each row, the number of its node's line, whichever tier ran it."""
        places = (
            Frame(each.function, each.line, each.column if (each.column or 0) > LONG_LINE else None)
            for each in frames
        )
        numbers = [self._places.setdefault(place, len(self._places)) for place in places]
        index = np.where(of_rows == NO_NODE, NO_NODE, np.searchsorted(nodes, of_rows))
        return lookup(np.array(numbers, np.int32), index)

    def _return_inlined(self, ready: Profile, leaves: NDArray[np.intp]) -> None:
        """Code that hides what it inlined is charged with its callee's bytes, as unsure.

        They go back to the callee that has nearly all the others under that function, and to its
        heaviest line, if the two took turns to allocate.
        """
        rows, places = self._rows, list(self._places)
        doubted = np.bincount(self._place, rows["value"] * self._is_unsure, len(places))
        heaviest = np.argsort(-doubted)[:_MOST_NOTABLE]
        suspects = [places[n].function for n in heaviest if doubted[n] >= _LEAST_NOTABLE]
        is_made = rows["metric"] == Metric.ALLOCATED
        is_script = np.array([place.function.kind is Kind.JS for place in places], np.bool_)
        for function in dict.fromkeys(suspects):
            is_own = np.array([place.function == function for place in places])
            hidden = is_own[self._place] & self._is_unsure
            under = ~hidden & (innermost(ready, {function}.__contains__)[leaves] != NO_NODE)
            for of_metric in (is_made, ~is_made):
                known = under & of_metric & is_script[self._place]
                sums = np.bincount(self._place[known], rows["value"][known], len(places))
                line = int(sums.argmax())
                is_callee = np.array([place.function == places[line].function for place in places])
                if is_own[line] or sums[is_callee].sum() <= _ONLY_LINE_SHARE * sums.sum():
                    continue
                both = is_made & (hidden | under & is_callee[self._place])
                if _take_turns(hidden[both], rows["thread"][both]):
                    self._place[hidden & of_metric] = line

    def _lend_lines(self) -> None:
        """Bytes without a line go, as unsure, to one that has nearly all the function's others."""
        lines: dict[Function, list[int]] = defaultdict(list)
        for place, number in self._places.items():
            lines[place.function] += [number] * bool(place.line)
        for metric in (Metric.ALLOCATED, Metric.RETAINED):
            rows, lent = self._rows["metric"] == metric, np.arange(len(self._places))
            before = self._place[rows]
            sums = np.bincount(before, self._rows["value"][rows], len(lent))
            for place, number in self._places.items():
                known = [] if place.line else lines[place.function]
                if known and sums[known].max() > _ONLY_LINE_SHARE * sums[known].sum():
                    lent[number] = known[sums[known].argmax()]
            self._place[rows] = lent[before]
            self._is_unsure[rows] |= lent[before] != before

    def heaps(self) -> Iterator[Heap]:
        places, read = list(self._places), reading_times(self._profile)
        keys = self._rows["thread"].astype(np.int64) * len(places) + self._place
        order = np.argsort(keys, kind="stable")
        distinct, firsts = np.unique(keys[order], return_index=True)
        groups: dict[int, list[NDArray[np.intp]]] = defaultdict(list)
        for key, group in zip(distinct.tolist(), np.split(order, firsts[1:]), strict=False):
            groups[key // len(places)].append(group)
        for thread in sorted(groups.keys() | read.keys()):
            times = read.get(thread, np.zeros(0, np.int64))
            by_function: dict[Function, list[NDArray[np.intp]]] = defaultdict(list)
            for group in groups[thread]:
                by_function[places[self._place[group[0]]].function].append(group)
            sites, of_thread = [], np.flatnonzero(self._rows["thread"] == thread)
            unsure = of_thread[self._is_unsure[of_thread]]
            for lines in by_function.values():
                # New code may charge a line's objects to its neighbour, or to a caller.
                akin = (whole := np.concatenate(lines)), unsure
                own = [self._site(group, akin, places, times) for group in lines]
                if len(own) > 1 and len(times) >= LEAST_READINGS:
                    own = _reconciled(own, self._follow(whole, akin, times)[1])
                sites += own
            sizes, found, _ = self._follow(of_thread, (of_thread,), times)
            unread = self._unread_after(thread, int(times[-1])) if len(times) else None
            yield Heap(thread, times, sizes, found, sites, unread)

    def _unread_after(self, thread: int, reading_ns: int) -> Unread:
        if (thread, reading_ns) not in self._unread:
            self._unread[thread, reading_ns] = unread_after(self._profile, thread, reading_ns)
        return self._unread[thread, reading_ns]

    def _follow(
        self, group: NDArray[np.intp], akin: _Groups, times: NDArray[np.int64]
    ) -> tuple[NDArray[np.float64], Course | None, int]:
        """The size at each reading, its course, and the garbage. `akin` may add to its size."""
        rows = self._rows[group]
        is_alive = rows["metric"] == Metric.RETAINED
        alive, made = rows[is_alive], rows[~is_alive]
        total = int(made["value"].sum())
        if not len(times):
            return np.zeros(0), None, max(total - (self._largest_process or total), 0)
        reading = np.searchsorted(times, alive["time_ns"])
        sizes = np.bincount(reading, alive["value"], len(times)).astype(np.float64)
        before = np.searchsorted(made["time_ns"], times, "right")
        allocated = np.concatenate([[0.0], np.cumsum(made["value"])])[before]
        step = byte_step(alive, self._largest_step)
        # When a script ends its variables die, and what they held has leaked none the less.
        has_ended = self._profile.run.exit_status is not None and len(times) > 1
        last = len(times) - int(has_ended and sizes[-1] < (1 - _RELEASED_SHARE) * sizes[-2])
        found = course(times[:last], sizes[:last], step, allocated[:last] if len(made) else None)
        if found.trend is Trend.GROWING and len(made):
            unread = self._unread_after(int(rows["thread"][0]), int(times[last - 1]))
            others = self._rows[np.unique(np.concatenate(akin))]
            others = others[others["metric"] == Metric.ALLOCATED]
            outside = np.average(self._is_outside[group][is_alive], weights=alive["value"]) > 0.5
            found = followed_up(found, times[:last], sizes[:last], unread, others, bool(outside))
        # What was made after the last reading is taken to fare as the rest did.
        kept = sizes.max() / allocated[-1] if allocated[-1] else 1
        return sizes, found, int(total * max(1 - kept, 0))

    def _site(
        self, group: NDArray[np.intp], akin: _Groups, places: list[Frame], times: NDArray[np.int64]
    ) -> Site:
        rows = self._rows[group]
        is_alive = rows["metric"] == Metric.RETAINED
        sizes, found, garbage = self._follow(group, akin, times)
        allocated = int(rows["value"][~is_alive].sum())
        weights = rows["value"] * (is_alive if _is_kept(found, garbage, allocated) else ~is_alive)

        def mostly(column: NDArray[np.integer | np.bool_]) -> int:
            sums = np.bincount(column[group].astype(np.intp) - NO_NODE, weights)
            return int(sums.argmax()) + NO_NODE if 2 * sums.max() > sums.sum() else NO_NODE

        caller, route = mostly(self._caller), mostly(self._route)
        return Site(
            places[self._place[group[0]]],
            int(rows["thread"][0]),
            allocated,
            sizes,
            found,
            garbage,
            None if caller == NO_NODE else places[caller],
            None if route == NO_NODE else self._routes[route],
            mostly(self._is_outside) == 1,
            mostly(self._is_unsure) == 1,
        )


def latest_gainer(sites: list[Site]) -> Site:
    """Of some with several readings, the one that gained the most in the last third of those."""
    return max(sites, key=lambda site: _late_gain(site.sizes))


def _late_gain(sizes: NDArray[np.float64]) -> float:
    late = sizes[2 * len(sizes) // 3 - 1 :]
    return float(late.max() - late[0])


def _take_turns(is_first: NDArray[np.bool_], threads: NDArray[np.int32]) -> bool:
    """For the samples of two lines, in order of time."""
    order = np.argsort(threads, kind="stable")
    turns = (np.diff(is_first[order]) & (np.diff(threads[order]) == 0)).sum()
    fewer = min(is_first.sum(), (~is_first).sum())
    return bool(fewer > _FEW_TURNS and turns <= max(_FEW_TURNS, _TURNS_A_SAMPLE * fewer))


def _reconciled(lines: list[Site], of_function: Course | None) -> list[Site]:
    """New code for a function may charge the same objects to another of its lines.

    Then one line seems to grow while a cache replaces its entries, or a leak is split in two.
    """
    if of_function is None:
        return lines
    if of_function.trend is not Trend.GROWING:
        lost = sum(site.peak - site.retained for site in lines if not site.grows)
        return [
            site._replace(course=site.course._replace(trend=Trend.UNEVEN))
            if site.course and site.grows and 2 * lost > site.course.gain
            else site
            for site in lines
        ]
    if any(site.grows for site in lines):
        return lines
    latest = latest_gainer(lines)
    return [site._replace(course=of_function) if site is latest else site for site in lines]


def _is_kept(found: Course | None, garbage: int, allocated: int) -> bool:
    """Whether what a site keeps says more about it than what it throws away."""
    return found is not None and (found.trend is Trend.GROWING or 2 * garbage <= allocated)
