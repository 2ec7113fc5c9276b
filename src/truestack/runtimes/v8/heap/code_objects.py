"""Finds the code object around an address, by its header."""

from collections.abc import Sequence
from typing import NamedTuple

from truestack.runtimes.v8.code import MAGLEV, SPARKPLUG, TURBOFAN
from truestack.runtimes.v8.heap.heaps import PAGE_BYTES, Heap, Heaps
from truestack.runtimes.v8.heap.memory import LARGEST_TABLE, Memory, UnreadableError, half

_OS_PAGE = 4096
_CODE_BYTES, _STREAM, _FIRST_INSTRUCTION = 64, 32, 40
KIND_MASK = 15
_TIERS = (SPARKPLUG, MAGLEV, TURBOFAN)


class CodeHeader(NamedTuple):
    """A Code object and its InstructionStream, which point to each other."""

    heap: Heap
    start: int
    size: int
    metadata_size: int
    kind: int
    # None for what is not a function's.
    tier: str | None
    pointer: int
    # The Code object's words.
    fields: Sequence[int]


class CodeFinder:
    def __init__(self, memory: Memory, heaps: Heaps) -> None:
        self._memory, self._heaps = memory, heaps
        # It is read-only, and shared by all isolates.
        self._stream_map: int | None = None

    def around(self, address: int) -> CodeHeader | None:
        if (heap := self._heap_of(address)) is None:
            return None
        build = self._memory.build
        header_size, alignment = build.stream_header, build.conventions.code_alignment
        end = address & -alignment
        start = max(end - _OS_PAGE, 0) & -_OS_PAGE
        while end > address - LARGEST_TABLE:
            try:
                words = self._memory.words(start, (end - start) // 8)
            except UnreadableError:  # before V8 13, a guard page precedes the first object
                if end - start <= _OS_PAGE:
                    return None
                start = (end - 1) & -_OS_PAGE
                continue
            for index in range(len(words) - header_size // 8, -1, -alignment // 8):
                is_stream = words[index] == self._stream_map or self._learns_map(words[index])
                if is_stream and (found := self._header(heap, start + 8 * index, words[index + 1])):
                    return found if address < found.start + found.size else None
            if start % PAGE_BYTES == 0 and self._heaps.holding(start):
                return None
            start, end = max(start - 4 * _OS_PAGE, (start - 1) & -PAGE_BYTES), start
        return None

    def at(self, start: int) -> CodeHeader | None:
        """The code whose first instruction is there."""
        stream = start - self._memory.build.stream_header
        try:
            map_pointer, code = self._memory.words(stream, 2)
        except UnreadableError:
            return None
        is_stream = map_pointer == self._stream_map or self._learns_map(map_pointer)
        heap = self._heaps.holding(stream) if is_stream else None
        return self._header(heap, stream, code) if heap else None

    def _heap_of(self, address: int) -> Heap | None:
        """A large object has one header for all its pages."""
        pages = range(address, address - LARGEST_TABLE, -PAGE_BYTES)
        return next(filter(None, map(self._heaps.holding, pages)), None)

    def _learns_map(self, word: int) -> bool:
        if self._stream_map is not None:
            return False
        try:
            if self._memory.type_by_map(word) != self._memory.build.stream_type:
                return False
        except UnreadableError:
            return False
        self._stream_map = word
        return True

    def _header(self, heap: Heap, stream: int, pointer: int) -> CodeHeader | None:
        memory, build, layout = self._memory, self._memory.build, self._memory.layout
        try:
            fields = memory.fields(pointer, build.code_type, _CODE_BYTES)
        except UnreadableError:
            return None
        start = stream + build.stream_header
        if (fields[_STREAM // 8], fields[_FIRST_INSTRUCTION // 8]) != (stream + 1, start):
            return None
        size, metadata_size = half(fields, layout.code_size), half(fields, layout.code_size + 4)
        if not 0 < size <= size + metadata_size <= LARGEST_TABLE:
            return None
        kind = half(fields, layout.code_flags) & KIND_MASK
        tier = _TIERS[kind - build.baseline_kind] if 0 <= kind - build.baseline_kind < 3 else None
        return CodeHeader(heap, start, size, metadata_size, kind, tier, pointer, fields)
