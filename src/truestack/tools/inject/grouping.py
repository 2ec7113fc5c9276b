"""Divides placements among as few files as possible, and finds addresses for their tables."""

import heapq
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence

from truestack.tools.inject.sources import Placement

# A multiple of the page size of every kernel.
PAGE = 2**16
# Unwinding tables hold 32-bit signed distances.
REACH = 2**31 - PAGE

# A file has holes where memory has gaps. These bound its apparent size.
_WIDEST_GAP = 16 << 20
_WIDEST_SPAN = 512 << 20


def groups(placements: Sequence[Placement], wanted: Iterable[int]) -> Iterator[list[int]]:
    """Indexes of the wanted placements by address, in lists that are compact and do not overlap."""
    for layer in _layers(placements, wanted):
        group = layer[:1]
        for index in layer[1:]:
            gap = placements[index].address - placements[group[-1]].end
            span = placements[index].end - placements[group[0]].address
            if gap > _WIDEST_GAP or span > _WIDEST_SPAN:
                yield group
                group = []
            group.append(index)
        yield group


def _layers(placements: Sequence[Placement], wanted: Iterable[int]) -> list[list[int]]:
    layers: list[list[int]] = []
    free: list[int] = []
    busy: list[tuple[int, int]] = []
    for index in sorted(wanted, key=lambda index: placements[index].address):
        while busy and busy[0][0] <= placements[index].address:
            heapq.heappush(free, heapq.heappop(busy)[1])
        if not free:
            free.append(len(layers))
            layers.append([])
        layer = heapq.heappop(free)
        layers[layer].append(index)
        heapq.heappush(busy, (placements[index].end, layer))
    return layers


class Ranges:
    """A set of addresses."""

    def __init__(self, ranges: Iterable[tuple[int, int]] = ()) -> None:
        self._starts: list[int] = []
        self._ends: list[int] = []
        for start, end in sorted(ranges):
            self.add(start, end)

    def add(self, start: int, end: int) -> None:
        first, last = bisect_left(self._ends, start), bisect_right(self._starts, end)
        if first < last:
            start, end = min(start, self._starts[first]), max(end, self._ends[last - 1])
        self._starts[first:last] = [start]
        self._ends[first:last] = [end]

    def overlaps(self, start: int, end: int) -> bool:
        return bisect_right(self._ends, start) < bisect_left(self._starts, end)

    def room_below(self, limit: int, size: int, lowest: int) -> int | None:
        """The highest page from `lowest` up that starts `size` free bytes ending by `limit`."""
        while (start := (limit - size) // PAGE * PAGE) >= max(lowest, PAGE):
            if not self.overlaps(start, start + size):
                return start
            limit = self._starts[bisect_left(self._starts, start + size) - 1]
        return None
