"""Hands out ranges of an arena, and joins those that come back."""

from bisect import bisect_left, insort


class Blocks:
    """Best fit over `capacity` bytes. With `fresh_first`, none is used twice until they run out.

    Below the top, each byte is taken, queued or in one hole. No hole touches another, or the top.
    """

    def __init__(self, capacity: int, *, fresh_first: bool = False) -> None:
        self._top = 0
        self._fresh_first = fresh_first
        self._capacity = capacity
        # The holes below the top: as (size, start) in order, and by each of their ends.
        self._by_size: list[tuple[int, int]] = []
        self._end_of: dict[int, int] = {}
        self._start_of: dict[int, int] = {}
        self._returned: list[tuple[int, int]] = []

    def take(self, size: int) -> int | None:
        """The start of a free range, or None if there is none so large."""
        self._fresh_first &= self._top + size <= self._capacity
        while self._returned and not self._fresh_first:
            self._join(*self._returned.pop())
        index = bisect_left(self._by_size, (size, 0))
        if index < len(self._by_size):
            start = self._by_size[index][1]
            end = self._remove_hole(start)
            if start + size < end:
                self._add_hole(start + size, end)
            return start
        if self._top + size > self._capacity:
            return None
        self._top += size
        return self._top - size

    def give_back(self, start: int, size: int) -> None:
        """Only queues the range, so that a finalizer can call this in the middle of `take`."""
        self._returned.append((start, start + size))

    def _join(self, start: int, end: int) -> None:
        if start in self._start_of:
            start = self._start_of[start]
            self._remove_hole(start)
        if end in self._end_of:
            end = self._remove_hole(end)
        if end == self._top:
            self._top = start
        else:
            self._add_hole(start, end)

    def _add_hole(self, start: int, end: int) -> None:
        self._end_of[start], self._start_of[end] = end, start
        insort(self._by_size, (end - start, start))

    def _remove_hole(self, start: int) -> int:
        end = self._end_of.pop(start)
        del self._start_of[end]
        del self._by_size[bisect_left(self._by_size, (end - start, start))]
        return end
