"""Charges samples to the deopts that caused them. docs/deopts.md explains the method."""

import functools
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.nodes import (
    NO_NODE,
    by_state,
    functions_where,
    innermost_managed,
    leaves_of,
    lookup,
    node_functions,
)
from truestack.analysis.owners import is_stub, own_work, working_for
from truestack.analysis.selection import with_samples
from truestack.model.events import END_OF_TIME
from truestack.model.frames import Function, Owner
from truestack.model.passes import nearest
from truestack.model.profile import Compilation, Deopt, Profile
from truestack.model.traits import RuntimeTraits, TierRank

NO_DEOPT = -1

# A frame without a tier is never slower than anything.
_NO_RANK = TierRank.FULLY_OPTIMIZED + 1
_DEEPEST_INLINING = 8
# How long before its code appears a compiler's sample can have been taken.
_REACH_NS = 2_000_000_000
# The same on a thread that is running some other function, where most compiling is parsing.
_SHORT_REACH_NS = 5_000_000

# A function in a process.
_Key = tuple[int, Function]


class Charges(NamedTuple):
    """For each sample, an index in the whole's deopts or `NO_DEOPT`. None is in both."""

    slower: NDArray[np.int64]
    compiling: NDArray[np.int64]


class Attribution(NamedTuple):
    charges: Charges
    # For each deopt, the share of a fresh start that it is: 0 if it echoes the one before, and
    # less than 1 where several threads run the function, as each has to optimize it for itself.
    rounds: NDArray[np.float64]


@dataclass
class _Setback:
    """The time from a deopt until its function runs in the lost tier again, or deopts anew."""

    deopt: int
    start: int
    end: int
    lost_rank: int


def attribute_to_deopts(whole: Profile, chosen: Profile | None = None) -> Attribution:
    """The charges are for the samples of `chosen`, a selection of `whole`, or else for all.

    A sample's charge follows from the whole history, so it is the same under every filter.
    """
    history = _Stacks(whole)
    setbacks = _setbacks(whole, history)
    rounds = np.zeros(len(whole.deopts))
    for key, found in setbacks.items():
        threads = np.unique(whole.samples["thread"][history.running_samples(key)])
        rounds[[setback.deopt for setback in found]] = 1 / max(len(threads), 1)
    stacks = history
    if chosen is not None and chosen.samples is not whole.samples:
        stacks = _Stacks(with_samples(whole, chosen.samples))
    foreground = whole.samples["thread"][history.managed[leaves_of(whole)] != NO_NODE]
    charges = Charges(_slower(stacks, setbacks), _compiling(stacks, setbacks, foreground))
    return Attribution(charges, rounds)


class _Stacks:
    """The samples as this analysis sees them: managed frames, with their tiers and inlining."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.times = profile.samples["time_ns"]
        of_thread = np.array([thread.process for thread in profile.threads], np.int64)
        self.processes = of_thread[profile.samples["thread"]]
        self.functions = node_functions(profile)
        deoptimized = {deopt.function for deopt in profile.deopts}
        self._deoptimized = functions_where(profile, deoptimized.__contains__)
        traits = profile.traits
        self.ranks = by_state(
            profile, lambda s: traits.tier_rank(s.tier) if s.tier else _NO_RANK, np.int8
        )
        self.inlined = by_state(profile, lambda state: state.inlined, np.bool_)
        self.physical = nearest(profile.stack_parent, ~self.inlined)
        self.managed = innermost_managed(profile)
        self.in_compiler = working_for(profile, Owner.COMPILER)

        # Other builtins, and native code, take as long whichever tier calls them.
        self.running = own_work(profile, lambda f: is_stub(f) or traits.is_inlined_builtin(f))
        # Inlined into another's fast code, a function may itself still be slow.
        self._working = np.flatnonzero(~lookup(self.inlined, self.running, True))
        self._workers = self.by_function(self._working, self.running[self._working])

    def running_samples(self, key: _Key) -> NDArray[np.int64]:
        """The samples in which a function's own code was running."""
        return self._working[self._workers.get(key, slice(0))]

    def by_function(
        self, samples: NDArray[np.int64], nodes: NDArray[np.int32]
    ) -> dict[_Key, NDArray[np.int64]]:
        """Positions in `samples`, by process and by deoptimized function in `nodes`."""
        functions = self.profile.functions
        order = np.flatnonzero(self._deoptimized[self.functions[nodes]])
        keys = self.processes[samples[order]] * len(functions) + self.functions[nodes[order]]
        by_key = np.argsort(keys, kind="stable")
        keys, order = keys[by_key], order[by_key]
        bounds = np.flatnonzero(np.diff(keys, prepend=-1, append=-1)).tolist()
        return {
            (key // len(functions), functions[key % len(functions)]): order[start:end]
            for key, (start, end) in zip(keys[bounds[:-1]].tolist(), pairwise(bounds), strict=True)
        }

    def inlinings(self) -> NDArray[np.int64]:
        """Each pair of a deoptimized function and one seen inlined into it, by `pair`'s numbers."""
        ids = self.profile.function_ids
        nodes = np.flatnonzero(self.inlined & (self.physical != NO_NODE))
        nodes = nodes[self._deoptimized[self.functions[self.physical[nodes]]]]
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
        if profile.traits.tier_rank(compilation.tier) >= TierRank.OPTIMIZED:
            compiled[compilation.process, compilation.function].append(compilation)
    deopts: dict[_Key, list[tuple[int, Deopt]]] = defaultdict(list)
    for index, deopt in enumerate(profile.deopts):
        deopts[deopt.process, deopt.function].append((index, deopt))

    found = {}
    for key, events in deopts.items():
        samples = stacks.running_samples(key)
        history = _History(
            profile.traits,
            compiled[key] if profile.compilations else None,
            stacks.times[samples],
            stacks.ranks[stacks.running[samples]],
        )
        found[key] = history.setbacks(events)
    return found


class _History:
    """When one function was compiled by, and seen running in, each tier."""

    def __init__(
        self,
        traits: RuntimeTraits,
        compilations: Sequence[Compilation] | None,
        times: NDArray[np.int64],
        ranks: NDArray[np.int8],
    ) -> None:
        self._traits = traits
        self._seen = functools.cache(lambda rank: times[(ranks >= rank) & (ranks != _NO_RANK)])
        self._compiled = compilations is not None and [
            [each.time_ns for each in compilations if traits.tier_rank(each.tier) >= rank]
            for rank in range(_NO_RANK)
        ]

    def setbacks(self, deopts: Sequence[tuple[int, Deopt]]) -> list[_Setback]:
        setbacks: list[_Setback] = []
        for index, deopt in deopts:
            lost: int = self._traits.tier_rank(deopt.tier) if deopt.tier else TierRank.OPTIMIZED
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
        times = self._compiled[0] if self._compiled else []
        compiled_since = bisect_right(times, last.start) != bisect_right(times, deopt.time_ns)
        return deopt.kind in self._traits.deopts_on_return and not compiled_since

    def _recovery(self, time: int, rank: int) -> int:
        # New code alone ends nothing: a running loop stays in the slow tier until it can enter it.
        if self._compiled:
            times = self._compiled[rank]
            after = bisect_right(times, time)
            if after == len(times):
                return END_OF_TIME
            time = times[after]
        seen = self._seen(rank)
        after = seen.searchsorted(time, "right")
        return int(seen[after]) if after < len(seen) else END_OF_TIME


def _slower(stacks: _Stacks, setbacks: dict[_Key, list[_Setback]]) -> NDArray[np.int64]:
    """Climbs from each slow sample to the first caller whose setback explains it."""
    charged = np.full(len(stacks.times), NO_DEOPT)
    tables = {
        key: np.array([(each.deopt, each.start, each.end, each.lost_rank) for each in found]).T
        for key, found in setbacks.items()
    }
    inlinings = stacks.inlinings()
    inlinees = np.zeros(len(stacks.profile.functions), np.bool_)
    inlinees[inlinings % len(inlinees)] = True
    samples = np.flatnonzero(
        lookup(stacks.ranks, stacks.running, _NO_RANK) < TierRank.FULLY_OPTIMIZED
    )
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
        onward = (charged[samples] == NO_DEOPT) & inlinees[stacks.functions[outer]]
        onward &= lookup(stacks.ranks, callers, _NO_RANK) < TierRank.FULLY_OPTIMIZED
        samples, path = samples[onward], np.vstack([path, callers])[:, onward]
    return charged


def _compiling(
    stacks: _Stacks, setbacks: dict[_Key, list[_Setback]], foreground: NDArray[np.int32]
) -> NDArray[np.int64]:
    """Gives each compiler sample to the next code that appears, and so to that code's setback.

    The `foreground` threads are those that run managed code.
    """
    profile = stacks.profile
    charged = np.full(len(stacks.times), NO_DEOPT)
    tier_rank = profile.traits.tier_rank
    compiled: dict[int, list[tuple[int, ...]]] = defaultdict(list)
    for each in profile.compilations:
        found = setbacks.get((each.process, each.function), [])
        before = bisect_left(found, each.time_ns, key=lambda setback: setback.start) - 1
        cause = (NO_DEOPT, 0)
        last = found[before] if before >= 0 else None
        if last and each.time_ns <= last.end and tier_rank(each.tier) <= last.lost_rank:
            cause = (last.deopt, last.start)
        function = profile.function_ids.get(each.function, NO_NODE)
        compiled[each.process].append((each.time_ns, tier_rank(each.tier), function, *cause))

    on_top = lookup(stacks.functions, stacks.managed[leaves_of(profile)])
    in_foreground = np.isin(profile.samples["thread"], foreground)
    in_compiler = np.flatnonzero(stacks.in_compiler)
    for process in {process for process, _ in setbacks} & compiled.keys():
        table = np.array(compiled[process])
        of_process = in_compiler[stacks.processes[in_compiler] == process]
        # Only optimizing compilers work on other threads.
        optimized = table[table[:, 1] >= TierRank.OPTIMIZED]
        for samples, rows, reach in (
            (of_process[in_foreground[of_process]], table, _SHORT_REACH_NS),
            (of_process[~in_foreground[of_process]], optimized, _REACH_NS),
        ):
            following = np.searchsorted(rows[:, 0], stacks.times[samples])
            samples, following = samples[following < len(rows)], following[following < len(rows)]
            finished, _, functions, deopts, since = rows[following].T
            times = stacks.times[samples]
            reaches = np.where(on_top[samples] == functions, _REACH_NS, reach)
            hit = (finished - times <= reaches) & (times >= since)
            charged[samples[hit]] = deopts[hit]
    return charged
