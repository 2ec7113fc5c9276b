"""Notices the accesses that keep being sampled in slow lookups, while their process still runs."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

from truestack.model.frames import Frame, Function, Owner
from truestack.model.profile import NO_PARENT
from truestack.model.traits import Lookup, TierRank, declared
from truestack.unwind.walk import Walked

# A place is due at this many samples, and again at each double of it.
_FIRST_DUE = 4
_MOST_COUNTED = 10_000


class SlowAccesses:
    def __init__(self) -> None:
        self._counts: Counter[tuple[int, Frame]] = Counter()

    def due(self, walked: Walked) -> Iterator[tuple[int, Frame]]:
        """A process's serial, and a place whose shapes are now worth reading."""
        if len(self._counts) > _MOST_COUNTED:
            self._counts.clear()
        rows = walked.samples[walked.samples["stack"] >= 0]
        stacks = Counter(zip(rows["process"].tolist(), rows["stack"].tolist(), strict=True))
        parents, items = walked.stacks.parents, walked.stacks.frames
        for (serial, node), count in stacks.items():
            leaf = walked.locations[items[node]].frames
            if not leaf or not (kind := _lookup(leaf[0].function)) or parents[node] == NO_PARENT:
                continue
            caller = walked.locations[items[parents[node]]].frames
            if caller and _is_megamorphic(kind, caller[0]):
                key = serial, caller[0]._replace(tier=None, inlined=False)
                before = self._counts[key] // _FIRST_DUE
                self._counts[key] += count
                if (self._counts[key] // _FIRST_DUE).bit_length() > before.bit_length():
                    yield key


@lru_cache(maxsize=1024)
def _lookup(function: Function) -> Lookup | None:
    return declared().lookup(function)


def _is_megamorphic(kind: Lookup, caller: Frame) -> bool:
    """Optimized code does without the general routine wherever it knows the shapes."""
    if caller.function.owner not in (Owner.OWN, Owner.DEPENDENCY):
        return False
    is_optimized = caller.tier and declared().tier_rank(caller.tier) >= TierRank.OPTIMIZED
    return kind is Lookup.BY_NAME or (kind is Lookup.GENERAL and bool(is_optimized))
