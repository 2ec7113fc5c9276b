"""The executable memory that a process has had, less what it is known to have given up."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from truestack.model.events import Mapped


class Ranges:
    """Ranges of addresses, which are given as starts and ends, disjoint and in order."""

    def __init__(self, ranges: Sequence[tuple[int, int]]) -> None:
        self._starts, self._ends = [start for start, _ in ranges], [end for _, end in ranges]

    def overlap(self, start: int, end: int) -> bool:
        index = bisect_right(self._ends, start)
        return index < len(self._starts) and self._starts[index] < end

    def hold(self, address: int) -> bool:
        return self.overlap(address, address + 1)


@dataclass(slots=True)
class _Seen:
    first: Mapped
    is_binary: bool
    last_time: int


class MappingHistory:
    """Each mapping is listed once, though the kernel repeats it whenever its protection changes."""

    def __init__(self, mappings: list[Mapped]) -> None:
        """Keeps `mappings` up to date, oldest first."""
        self._mappings = mappings
        self._seen: dict[Mapped, _Seen] = {}

    def __len__(self) -> int:
        return len(self._seen)

    def binaries_and_others(self) -> dict[Mapped, bool]:
        """For each mapping, whether it is a binary."""
        return {seen.first: seen.is_binary for seen in self._seen.values()}

    def add(self, mapping: Mapped, is_binary: bool) -> None:
        key = mapping._replace(time=0)
        if (seen := self._seen.get(key)) is None:
            self._seen[key] = _Seen(mapping, is_binary, mapping.time)
            self._mappings.append(mapping)
        else:
            seen.last_time = mapping.time

    def take_unmapped(self, present: Ranges, listed_from: int) -> list[Mapped]:
        """`present` was listed after `listed_from`, so it may lack what was mapped since."""
        newer = [key for key, seen in self._seen.items() if seen.last_time >= listed_from]
        gone = [
            key
            for key in self._seen
            if not present.overlap(key.start, end := key.start + key.size)
            and not any(each.start < end and key.start < each.start + each.size for each in newer)
        ]
        for key in gone:
            del self._seen[key]
        self._mappings[:] = [seen.first for seen in self._seen.values()]
        return gone
