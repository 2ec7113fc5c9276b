"""What one address space holds at one moment. Replaying events in order of time moves it along."""

from bisect import bisect_right
from operator import attrgetter
from typing import NamedTuple, Self

from truestack.model.code import Code

# JIT code is filed by page, so that a load costs the same among 200,000 functions as among ten.
PAGE_BITS = 12
LARGEST_CODE = 1 << 28
# Code in a binary that is this large is told by its size alone from a JIT's ordinary memory.
_SMALLEST_BLOCK = 1 << 19
_START, _END = attrgetter("start"), attrgetter("end")


class Placement(NamedTuple):
    start: int
    end: int
    # The address of the code's offset 0.
    base: int
    # None for anonymous memory, which says nothing of what it holds.
    code: Code | None
    # When JIT code was announced. None for a mapping.
    time: int | None = None


def pages(start: int, end: int) -> range:
    return range(start >> PAGE_BITS, (end - 1 >> PAGE_BITS) + 1)


class CodeMap:
    """JIT code lies over mappings, and hides them where it does."""

    def __init__(self) -> None:
        self._mappings: list[Placement] = []
        self._pages: dict[int, tuple[Placement, ...]] = {}
        self._twins: dict[Placement, list[Placement]] = {}
        # The starts of large blocks of code that were announced in a binary, by their pages.
        self._blocks: dict[int, int] = {}

    def copy(self) -> Self:
        twin = type(self)()
        twin._mappings, twin._pages = self._mappings.copy(), self._pages.copy()
        twin._blocks = self._blocks.copy()
        return twin

    def map(self, start: int, size: int, file_offset: int, binary: Code | None) -> None:
        end = start + size
        first = bisect_right(self._mappings, start, key=_END)
        last = bisect_right(self._mappings, end - 1, key=_START)
        # Anonymous memory is reported also when only its protection changes, and a second copy
        # of a binary may hold code that was announced; only a new binary ends what was there.
        if binary is not None and all(each.code is not binary for each in self._mappings):
            for replaced in self._mappings[first:last]:
                if replaced.code is None:
                    self.clear(max(start, replaced.start), min(end, replaced.end))
        pieces = [Placement(start, end, start - file_offset, binary)]
        if first < last and self._mappings[first].start < start:
            pieces.insert(0, self._mappings[first]._replace(end=start))
        if first < last and self._mappings[last - 1].end > end:
            pieces.append(self._mappings[last - 1]._replace(start=end))
        self._twins.clear()
        self._mappings[first:last] = pieces

    def load(self, start: int, size: int, code: Code | None, time: int = 0) -> list[Placement]:
        """Places JIT code, and returns what it displaces."""
        end = start + size
        span, filed = pages(start, end), self._pages
        overlaps = False
        for page in span:
            for each in filed.get(page, ()):
                overlaps |= each.start < end and start < each.end
        displaced = self.clear(start, end) if overlaps else []
        placed = (Placement(start, end, start, code, time),)
        for page in span:
            filed[page] = filed.get(page, ()) + placed
        if size >= _SMALLEST_BLOCK and (under := self.mapping_at(start)) and under.code:
            self._blocks[len(span)] = start >> PAGE_BITS << PAGE_BITS
        return displaced

    def clear(self, start: int, end: int) -> list[Placement]:
        """Removes, and returns, all JIT code that reaches into a range."""
        span = pages(start, end)
        few = span if len(span) < len(self._pages) else [p for p in self._pages if p in span]
        found = {
            each.start: each
            for page in few
            for each in self._pages.get(page, ())
            if each.start < end and start < each.end
        }
        for gone in found.values():
            for page in pages(gone.start, gone.end):
                self._pages[page] = tuple(each for each in self._pages[page] if each is not gone)
                if not self._pages[page]:
                    del self._pages[page]
        return list(found.values())

    def is_occupied(self, start: int, end: int) -> bool:
        """Whether any JIT code reaches into a range."""
        filed = (each for page in pages(start, end) for each in self._pages.get(page, ()))
        return any(each.start < end and start < each.end for each in filed)

    def find(self, address: int) -> Placement | None:
        if loaded := self._loaded(address):
            return loaded
        mapping = self.mapping_at(address)
        return mapping and (self._loaded_in_twin(mapping, address) or mapping)

    def is_entered_by_return(self, address: int) -> bool:
        found = self.find(address)
        return bool(found and found.code and found.code.is_entered_by_return(address - found.base))

    def mapping_at(self, address: int) -> Placement | None:
        index = bisect_right(self._mappings, address, key=_START) - 1
        return self._mappings[index] if index >= 0 and address < self._mappings[index].end else None

    def _loaded(self, address: int) -> Placement | None:
        for each in self._pages.get(address >> PAGE_BITS, ()):
            if each.start <= address < each.end:
                return each
        return None

    def _loaded_in_twin(self, mapping: Placement, address: int) -> Placement | None:
        """A runtime may map part of its binary twice, and announce the code in only one copy.

        Where it cannot map the file again, it copies the bytes to anonymous memory.
        """
        if mapping.code is None:
            origin = self._blocks.get(len(pages(mapping.start, mapping.end)))
            return None if origin is None else self._shifted(address, mapping.start - origin)
        if mapping not in self._twins:
            same = (each for each in self._mappings if each.code is mapping.code)
            self._twins[mapping] = [each for each in same if each.base != mapping.base]
        for twin in self._twins[mapping]:
            shift = mapping.base - twin.base
            if twin.start <= address - shift < twin.end and (
                found := self._shifted(address, shift)
            ):
                return found
        return None

    def _shifted(self, address: int, shift: int) -> Placement | None:
        if (loaded := self._loaded(address - shift)) is None:
            return None
        start = loaded.start + shift
        return Placement(start, loaded.end + shift, start, loaded.code, loaded.time)
