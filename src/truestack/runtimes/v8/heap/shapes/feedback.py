"""Where V8 notes the maps that accesses meet.

An access lists up to four in its function's feedback vector. With more it is megamorphic, drops
its list, and shares the isolate's stub cache, whose keys are a property's name and a map.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np

from truestack.runtimes.v8.heap.heaps import PAGE_BYTES, Heap, Heaps
from truestack.runtimes.v8.heap.layout import CLEARED
from truestack.runtimes.v8.heap.memory import Memory, UnreadableError, half, strong

# From src/objects/feedback-vector.tq: a vector's length, and as a word its function.
_VECTOR_LENGTH, _VECTOR_FUNCTION = 8, 3
_MOST_PAGES, _MOST_MISSES = 1024, 4
_MOST_VECTORS = 16
# Of a StubCache::Entry, in src/ic/stub-cache.h: a name, a handler and a map.
_ENTRY_WORDS = 3
_LARGEST_CACHE = 1 << 20


def find_vectors(
    memory: Memory,
    heaps: Heaps,
    heap: Heap,
    ranges: Sequence[tuple[int, int]],
    functions: Sequence[int],
) -> dict[int, list[int]]:
    """By the pointer to each function, its vectors. Only closures lead to them, so it searches."""
    found: dict[int, list[int]] = defaultdict(list)
    wanted = np.array(functions, np.uint64)
    for page in islice(_pages(heaps, heap, ranges), _MOST_PAGES):
        try:
            words = np.asarray(memory.words(page, PAGE_BYTES // 8), np.uint64)
        except UnreadableError:
            continue
        # Most pages have no word that is even near.
        near = np.flatnonzero((words >= wanted.min()) & (words <= wanted.max()))
        for index in near[np.isin(words[near], wanted) & (near >= _VECTOR_FUNCTION)].tolist():
            start, vectors = index - _VECTOR_FUNCTION, found[int(words[index])]
            with suppress(UnreadableError):
                is_vector = memory.type_by_map(int(words[start])) == memory.constant(
                    "type_FeedbackVector"
                )
                if is_vector and len(vectors) < _MOST_VECTORS:
                    vectors.append(page + 8 * start + 1)
    return found


def _pages(heaps: Heaps, heap: Heap, ranges: Sequence[tuple[int, int]]) -> Iterator[int]:
    for start, end in ranges:
        misses = 0
        for page in range(-(-start // PAGE_BYTES) * PAGE_BYTES, end - PAGE_BYTES + 1, PAGE_BYTES):
            misses = 0 if heaps.holding(page) else misses + 1
            if misses == _MOST_MISSES:
                break
            if heaps.holding(page) is heap:
                yield page


def listed_maps(memory: Memory, vector: int, slot: int) -> list[int] | None:
    """None if the access is megamorphic. Raises UnreadableError."""
    if slot + 2 > half(memory.words(vector - 1, 2), _VECTOR_LENGTH):
        raise UnreadableError("no such slot")
    feedback, extra = memory.words(vector - 1 + memory.layout.vector_slots + 8 * slot, 2)
    if feedback & 3 == 3:
        return [] if feedback == CLEARED else [strong(feedback)]
    if not extra & 1:
        return None
    # An access by a key that never varies has the key first.
    for held in (feedback, extra):
        if memory.type_of(held) in memory.build.array_types:
            return [strong(each) for each in memory.array(held)[::2] if each != CLEARED]
    return []


def cached_maps(memory: Memory, heap: Heap, name: int, *, is_store: bool) -> list[int]:
    """Every full collection empties the cache. Raises UnreadableError."""
    caches = list(_stub_caches(memory, heap))
    if len(caches) < 2:
        raise UnreadableError("no stub caches")
    start, size = caches[is_store]
    entries = np.asarray(memory.words(start, size // 8), np.uint64).reshape(-1, _ENTRY_WORDS)
    maps = entries[entries[:, 0] == np.uint64(name), 2]
    return [each for each in np.unique(maps).tolist() if each & 1]


def _stub_caches(memory: Memory, heap: Heap) -> Iterator[tuple[int, int]]:
    """The start and size of that for loads, and then of that for stores.

    The isolate's table of external references has the address of each field of the first entry,
    for a cache's large table and then for its small one. Its isolate follows the small one.
    """
    words = np.asarray(memory.words(heap.isolate, (heap.address - heap.isolate) // 8), np.uint64)
    steps = np.diff(words) == 8
    fields = steps[:-1] & steps[1:]
    for index in np.flatnonzero(fields[:-_ENTRY_WORDS] & fields[_ENTRY_WORDS:]).tolist():
        start = int(words[index])
        large = int(words[index + _ENTRY_WORDS]) - start
        size = large + large // 4
        if 0 < size <= _LARGEST_CACHE and size % (8 * _ENTRY_WORDS) == 0:
            with suppress(UnreadableError):
                if memory.word(start + size) == heap.isolate:
                    yield start, size
