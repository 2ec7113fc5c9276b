"""Which placements the samples point into, where addresses may be reused."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from truestack.tools.inject.sources import Placement

_BUCKET_BITS = 9


class Occupants:
    """Placements go by their index, which is in order of time."""

    def __init__(self, placements: Sequence[Placement]) -> None:
        self.seen = np.zeros(len(placements), bool)
        self._placements = placements
        self._times = np.array([min(each.time, 2**63) for each in placements], np.uint64)
        starts = np.array([each.address for each in placements], np.uint64)
        ends = np.array([each.end for each in placements], np.uint64)
        self._order = np.argsort(starts, kind="stable")
        self._starts = starts[self._order]
        # The furthest end so far, in order of address.
        self._reach = np.maximum.accumulate(ends[self._order])
        overlaps_previous = np.append(False, self._starts[1:] < self._reach[:-1])
        # Whether a placement shares an address with another.
        self.contested = np.zeros(len(placements), bool)
        self.contested[self._order] = overlaps_previous | np.append(overlaps_previous[1:], False)
        self._buckets: dict[int, list[int]] = defaultdict(list)
        for index in np.flatnonzero(self.contested).tolist():
            first, last = placements[index].address, placements[index].end - 1
            for bucket in range(first >> _BUCKET_BITS, (last >> _BUCKET_BITS) + 1):
                self._buckets[bucket].append(index)

    @property
    def bounds(self) -> tuple[int, int]:
        return int(self._starts[0]), int(self._reach[-1])

    def see(self, addresses: NDArray[np.uint64], times: NDArray[np.uint64]) -> None:
        # A return address may lie just past its function.
        for candidates in (addresses, addresses - np.uint64(1)):
            places = np.searchsorted(self._starts, candidates, "right") - 1
            inside = (places >= 0) & (candidates < self._reach[places])
            indexes = self._order[places[inside]]
            contested = self.contested[indexes]
            self.seen[indexes[~contested]] = True
            newest = np.searchsorted(self._times, times[inside][contested], "right") - 1
            for pair in set(
                zip(candidates[inside][contested].tolist(), newest.tolist(), strict=True)
            ):
                self._see_contested(*pair)

    def _see_contested(self, address: int, newest: int) -> None:
        bucket = self._buckets[address >> _BUCKET_BITS]
        for place in range(bisect_right(bucket, newest) - 1, -1, -1):
            placement = self._placements[bucket[place]]
            if placement.address <= address < placement.end:
                self.seen[bucket[place]] = True
                return
