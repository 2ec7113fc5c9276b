"""Charges samples to the deopts that caused them. docs/deopts.md explains the method."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.nodes import NO_NODE, innermost, is_managed, lookup, node_functions
from truestack.analysis.owners import running_nodes, working_for
from truestack.analysis.passes import nearest
from truestack.model.events import END_OF_TIME
from truestack.model.frames import TOP_TIER_RANK, Function, Owner, tier_rank
from truestack.model.profile import Compilation, Deopt, Profile

NO_DEOPT = -1

_FIRST_OPTIMIZING_RANK = tier_rank("maglev")
# A frame without a tier is never slower than anything.
_NO_RANK = TOP_TIER_RANK + 1
_DEEPEST_INLINING = 8
# How long before its code appears a compiler's sample can have been taken.
_FOREGROUND_REACH_NS = 50_000_000
_BACKGROUND_REACH_NS = 2_000_000_000

# A function in a process.
_Key = tuple[int, Function]


class Charges(NamedTuple):
    """For each sample, an index in `profile.deopts` or `NO_DEOPT`. No sample is in both."""

    slower: NDArray[np.int64]
    compiling: NDArray[np.int64]


@dataclass
class _Setback:
    """The time from a deopt until its function runs in the lost tier again, or deopts anew."""

    deopt: int
    start: int
    end: int
    lost_rank: int


def charge_samples(profile: Profile) -> Charges:
    stacks = _Stacks(profile)
    setbacks = _setbacks(profile, stacks)
    return Charges(_slower(stacks, setbacks), _compiling(profile, stacks, setbacks))


class _Stacks:
    """The samples as this analysis sees them: managed frames, with their tiers and inlining."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.times = profile.samples["time_ns"]
        of_thread = np.array([thread.process for thread in profile.threads], np.int64)
        self.processes = of_thread[profile.samples["thread"]]
        self.functions = node_functions(profile)
        ranks = [tier_rank(frame.tier) if frame.tier else _NO_RANK for frame in profile.frames]
        self.ranks = np.array(ranks, np.int8)[profile.stack_frame]
        inlined = np.array([frame.inlined for frame in profile.frames], np.bool_)
        self.inlined = inlined[profile.stack_frame]
        self.physical = nearest(profile.stack_parent, ~self.inlined)
        self.managed = innermost(profile, is_managed)
        self.in_compiler = working_for(profile, Owner.COMPILER)

        # Builtins and native code take as long whichever tier calls them, and are left out.
        running = running_nodes(profile)
        own_work = running == self.managed[profile.samples["stack"]]
        own_work &= ~self.in_compiler & ~working_for(profile, Owner.GC)
        self.running = np.where(own_work, running, NO_NODE)

    def by_function(
        self, samples: NDArray[np.int64], nodes: NDArray[np.int32]
    ) -> dict[_Key, NDArray[np.int64]]:
        """Positions in `samples`, grouped by process and by the function in `nodes`."""
        functions = self.profile.functions
        keys = self.processes[samples] * len(functions) + self.functions[nodes]
        order = np.argsort(keys, kind="stable")
        distinct, starts = np.unique(keys[order], return_index=True)
        return {
            (key // len(functions), functions[key % len(functions)]): positions
            for key, positions in zip(distinct.tolist(), np.split(order, starts)[1:], strict=True)
        }

    def inlinings(self) -> NDArray[np.int64]:
        """Each pair of a function and one seen inlined into it, as `pair` numbers them."""
        nodes = np.flatnonzero(self.inlined & (self.physical != NO_NODE))
        ids = self.profile.function_ids
        in_deopts = [
            ids[deopt.function] * len(ids) + ids[frame.function]
            for deopt in self.profile.deopts
            for frame in deopt.stack[:-1]
            if deopt.function in ids and frame.function in ids
        ]
        return np.union1d(self.pair(self.physical[nodes], nodes), np.array(in_deopts, np.int64))

    def pair(self, outer: NDArray[np.integer], inner: NDArray[np.integer]) -> NDArray[np.int64]:
        size = np.int64(len(self.profile.functions))
        pairs: NDArray[np.int64] = self.functions[outer] * size + self.functions[inner]
        return pairs


def _setbacks(profile: Profile, stacks: _Stacks) -> dict[_Key, list[_Setback]]:
    compiled: dict[_Key, list[Compilation]] = defaultdict(list)
    for compilation in profile.compilations:
        if tier_rank(compilation.tier) >= _FIRST_OPTIMIZING_RANK:
            compiled[compilation.process, compilation.function].append(compilation)
    deopts: dict[_Key, list[tuple[int, Deopt]]] = defaultdict(list)
    for index, deopt in enumerate(profile.deopts):
        deopts[deopt.process, deopt.function].append((index, deopt))

    samples = np.flatnonzero(stacks.running != NO_NODE)
    nodes = stacks.running[samples]
    seen = stacks.by_function(samples, nodes)
    found = {}
    for key, events in deopts.items():
        positions = seen.get(key, np.empty(0, np.int64))
        # Inlined into another's fast code, a function may itself still be slow.
        positions = positions[~stacks.inlined[nodes[positions]]]
        history = _History(
            compiled[key] if profile.compilations else None,
            stacks.times[samples[positions]],
            stacks.ranks[nodes[positions]],
        )
        found[key] = history.setbacks(events)
    return found


class _History:
    """When one function was compiled by, and seen running in, each tier."""

    def __init__(
        self,
        compilations: Sequence[Compilation] | None,
        times: NDArray[np.int64],
        ranks: NDArray[np.int8],
    ) -> None:
        every_rank = range(_NO_RANK)
        self._seen = [times[(ranks >= rank) & (ranks != _NO_RANK)] for rank in every_rank]
        self._compiled = compilations is not None and [
            [each.time_ns for each in compilations if tier_rank(each.tier) >= rank]
            for rank in every_rank
        ]

    def setbacks(self, deopts: Sequence[tuple[int, Deopt]]) -> list[_Setback]:
        setbacks: list[_Setback] = []
        for index, deopt in deopts:
            lost = tier_rank(deopt.tier) if deopt.tier else _FIRST_OPTIMIZING_RANK
            if setbacks and (last := setbacks[-1]).end > deopt.time_ns:
                if deopt.routine or self._is_echo(deopt, last):
                    continue
                last.end, lost = deopt.time_ns, max(lost, last.lost_rank)
            setbacks.append(
                _Setback(index, deopt.time_ns, self._recovery(deopt.time_ns, lost), lost)
            )
        return setbacks

    def _is_echo(self, deopt: Deopt, last: _Setback) -> bool:
        """Whether a frame merely returned into code that the last deopt had thrown away."""
        if deopt.kind != "lazy" or not self._compiled:
            return False
        times = self._compiled[0]
        return bisect_right(times, last.start) == bisect_right(times, deopt.time_ns)

    def _recovery(self, time: int, rank: int) -> int:
        # New code alone ends nothing: a running loop stays in the slow tier until it can enter it.
        if self._compiled:
            times = self._compiled[rank]
            after = bisect_right(times, time)
            if after == len(times):
                return END_OF_TIME
            time = times[after]
        seen = self._seen[rank]
        after = int(np.searchsorted(seen, time, "right"))
        return int(seen[after]) if after < len(seen) else END_OF_TIME


def _slower(stacks: _Stacks, setbacks: dict[_Key, list[_Setback]]) -> NDArray[np.int64]:
    """Climbs from each slow sample to the first caller whose setback explains it."""
    charged = np.full(len(stacks.times), NO_DEOPT)
    tables = {
        key: np.array([(each.deopt, each.start, each.end, each.lost_rank) for each in found]).T
        for key, found in setbacks.items()
    }
    inlinings = stacks.inlinings()
    samples = np.flatnonzero(lookup(stacks.ranks, stacks.running, _NO_RANK) < TOP_TIER_RANK)
    path = stacks.running[samples][None, :]
    for _ in range(_DEEPEST_INLINING):
        outer = path[-1]
        fastest_on_path = stacks.ranks[path].max(axis=0)
        was_inside = np.isin(stacks.pair(outer, path[:-1]), inlinings).all(axis=0)
        candidates = np.flatnonzero(was_inside & ~stacks.inlined[outer])
        for key, positions in stacks.by_function(samples[candidates], outer[candidates]).items():
            if key in tables:
                deopts, starts, ends, lost = tables[key]
                chosen = candidates[positions]
                times = stacks.times[samples[chosen]]
                row = np.searchsorted(starts, times, "right") - 1
                hit = (row >= 0) & (times < ends[row]) & (fastest_on_path[chosen] < lost[row])
                charged[samples[chosen[hit]]] = deopts[row[hit]]
        callers = lookup(stacks.managed, stacks.profile.stack_parent[outer])
        onward = charged[samples] == NO_DEOPT
        onward &= lookup(stacks.ranks, callers, _NO_RANK) < TOP_TIER_RANK
        samples, path = samples[onward], np.vstack([path, callers])[:, onward]
    return charged


def _compiling(
    profile: Profile, stacks: _Stacks, setbacks: dict[_Key, list[_Setback]]
) -> NDArray[np.int64]:
    """Gives each compiler sample to the next code that appears, and so to that code's setback."""
    charged = np.full(len(stacks.times), NO_DEOPT)
    compiled: dict[int, list[tuple[int, int, int, int]]] = defaultdict(list)
    for each in profile.compilations:
        found = setbacks.get((each.process, each.function), [])
        before = bisect_left(found, each.time_ns, key=lambda setback: setback.start) - 1
        cause = (NO_DEOPT, 0)
        last = found[before] if before >= 0 else None
        if last and each.time_ns <= last.end and tier_rank(each.tier) <= last.lost_rank:
            cause = (last.deopt, last.start)
        compiled[each.process].append((each.time_ns, tier_rank(each.tier), *cause))

    threads = profile.samples["thread"]
    runs_code = stacks.managed[profile.samples["stack"]] != NO_NODE
    in_foreground = np.isin(threads, threads[runs_code])
    in_compiler = np.flatnonzero(stacks.in_compiler)
    for process in {process for process, _ in setbacks} & compiled.keys():
        table = np.array(compiled[process])
        of_process = in_compiler[stacks.processes[in_compiler] == process]
        # Only optimizing compilers work on other threads.
        optimized = table[table[:, 1] >= _FIRST_OPTIMIZING_RANK]
        for samples, rows, reach in (
            (of_process[in_foreground[of_process]], table, _FOREGROUND_REACH_NS),
            (of_process[~in_foreground[of_process]], optimized, _BACKGROUND_REACH_NS),
        ):
            following = np.searchsorted(rows[:, 0], stacks.times[samples])
            samples, following = samples[following < len(rows)], following[following < len(rows)]
            finished, _, deopts, since = rows[following].T
            times = stacks.times[samples]
            hit = (finished - times <= reach) & (times >= since)
            charged[samples[hit]] = deopts[hit]
    return charged
