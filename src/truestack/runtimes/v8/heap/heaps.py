"""The heap of each isolate, and the epochs in which its old objects stay where they are."""

import struct
from collections.abc import Iterable
from contextlib import suppress

from truestack.runtimes.v8.heap.memory import Memory, UnreadableError

PAGE_BYTES = 1 << 18
# The epoch of a heap that cannot be read any more, and may have been collected any number of times.
LOST = 1 << 62

# Heap::gc_state_, ms_count_ and gc_count_, in src/heap/heap.h.
_COLLECTIONS, _STATE_BEFORE_COUNT = struct.Struct("<I20xII"), 24
_MARK_COMPACT, _TEAR_DOWN = 2, 4
_LARGEST_ISOLATE_DATA = 1 << 17
_MOST_PAGES_KNOWN = 1 << 14


class Heap:
    """Only a full collection moves or frees code, bytecode and what describes them.

    So an *epoch* is twice the number of those so far, less one while the last is under way.
    `epoch` is as last read. It never decreases, and stands still once the heap `has_ended`.
    """

    def __init__(self, memory: Memory, address: int) -> None:
        """Raises UnreadableError for what is not a living heap."""
        self.address, self._memory = address, memory
        self.isolate = memory.word(address + memory.layout.heap_isolate)
        if not 0 < address - self.isolate < _LARGEST_ISOLATE_DATA:
            raise UnreadableError("not a heap")
        # A later worker may get all the same addresses, but not the same number.
        self._thread = self._read_thread()
        self.epoch, self.has_ended = 0, False
        # Of either generation.
        self.collections = 0
        self.refresh()
        if self.has_ended:
            raise UnreadableError("not a living heap")

    def refresh(self) -> int:
        """The epoch now."""
        if self.has_ended:
            return self.epoch
        counters = self.address + self._memory.layout.heap_full_collections - _STATE_BEFORE_COUNT
        try:
            state, full, self.collections = _COLLECTIONS.unpack(
                self._memory.read(counters, _COLLECTIONS.size)
            )
            is_sound = state <= _TEAR_DOWN and self.epoch <= 2 * full <= 2 * self.collections
            if state != _TEAR_DOWN:
                is_sound &= self._read_thread() == self._thread
        except UnreadableError:
            is_sound = False
        if not is_sound:
            self.epoch, self.has_ended = LOST, True
        elif state == _TEAR_DOWN:
            self.epoch, self.has_ended = 2 * full + 1, True
        else:
            self.epoch = max(self.epoch, 2 * full - (state == _MARK_COMPACT))
        return self.epoch

    def _read_thread(self) -> int:
        layout = self._memory.layout
        words = self._memory.words(self.isolate + layout.isolate_itself, 3)
        if words[0] != self.isolate:
            raise UnreadableError("not an isolate")
        return words[(layout.isolate_thread - layout.isolate_itself) // 8] & 0xFFFFFFFF


class Heaps:
    """Those that have been met and still live. A page's header says whose it is."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._living: dict[int, Heap] = {}
        # Until the next `survey`.
        self._by_page: dict[int, Heap | None] = {}

    def survey(self) -> dict[Heap, int]:
        """The epoch of each. One that has ended is given a last time."""
        heaps = self._living.values()
        epochs = {heap: heap.refresh() for heap in heaps}
        self._living = {heap.address: heap for heap in heaps if not heap.has_ended}
        self._by_page.clear()
        return epochs

    def holding(self, address: int) -> Heap | None:
        """For an address in the first 256 KB of a page, as the start of any object is."""
        page = address & -PAGE_BYTES
        if page not in self._by_page:
            if len(self._by_page) == _MOST_PAGES_KNOWN:
                self._by_page.clear()
            self._by_page[page] = self._owner(page)
        return self._by_page[page]

    def among(self, ranges: Iterable[tuple[int, int]]) -> list[Heap]:
        """Those with a page at the start of one of these. V8 scatters its pages at random."""
        starts = [start for start, _ in ranges if start % PAGE_BYTES == 0]
        return list(dict.fromkeys(filter(None, map(self._owner, starts[:_MOST_PAGES_KNOWN]))))

    def _owner(self, page: int) -> Heap | None:
        memory, layout = self._memory, self._memory.layout
        with suppress(UnreadableError):
            header = memory.word(page + 8) if layout.page_has_metadata else page
            address, first_object = memory.words(header + layout.page_heap, 2)
            if 0 < first_object - page < PAGE_BYTES:
                if address not in self._living:
                    self._living[address] = Heap(memory, address)
                return self._living[address]
        return None
