"""Finds each thread's heap, and follows its size and its collections."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

import numpy as np

from truestack.capture import procfs
from truestack.runtimes.heap_meter import HeapMeter, HeapNews, Level, Pauses, Sighting
from truestack.runtimes.target import Host
from truestack.runtimes.v8.heap import pauses
from truestack.runtimes.v8.heap.heaps import Heap, Heaps
from truestack.runtimes.v8.heap.memory import Memory, UnreadableError
from truestack.runtimes.v8.heap.tracer import Account, OvertakenError, Tracer

# Of the isolate's StackGuard.
_STACK_LIMIT = 16
# Linux leaves twice this between the main thread's stack and any other.
_LARGEST_STACK = 64 << 20
_HEAP_WITHIN = 1 << 16
# One reading may meet V8 in the midst of an update, but not so many in a row.
_MOST_FAILURES = 10
_MOST_FAILED_SEARCHES = 50
# The readings at which the main heap is sought by its pages, which lie at the lowest addresses.
_SEARCHES_OF_PAGES, _RANGES_SEARCHED = (1, 2, 4, 8, 16, 32), 512


class _Followed:
    """A heap whose counters cannot be trusted is `given_up`, and is not read again."""

    def __init__(self, heap: Heap, tracer: Tracer, tid: int, birth: int | None) -> None:
        self.heap, self._tracer, self._tid = heap, tracer, tid
        # Of a heap that is older than the recording, only what follows the first reading counts.
        self._account = None if birth is None else Account(birth)
        self._counted_from = birth or 0
        self._failures = 0

    @property
    def given_up(self) -> bool:
        return self._failures >= _MOST_FAILURES

    def read(self) -> HeapNews | None:
        self.heap.refresh()
        found: tuple[list[Pauses], list[Level]] = [], []
        if not (self.given_up or self.heap.has_ended):
            try:
                found, self._failures = self._advance(), 0
            except OvertakenError:
                pass
            except UnreadableError:
                self._failures += 1
        if self._account is None:
            return None
        goes_on = not self.heap.has_ended and self._failures <= 1
        return HeapNews(self._tid, *found, self._counted_from, self._account.until, goes_on)

    def _advance(self) -> tuple[list[Pauses], list[Level]]:
        before = self._account
        if before and self.heap.collections == before.minors + before.majors:
            return [], []
        after = self._tracer.read()
        if before is None:
            self._counted_from = after.until
            found = list[Pauses](), pauses.levels_at(after, after.until)
        else:
            found = pauses.between(before, after)
        self._account = after
        return found


class V8Meter(HeapMeter):
    def __init__(self, host: Host, new_memory: Callable[[], Memory | None]) -> None:
        self._host, self._new_memory = host, new_memory
        self._memory: Memory | None = None
        self._births: Mapping[int, int] = {}
        self._followed: dict[int, _Followed] = {}
        # By tid, an address in the stack of each thread that has lately begun to be sampled.
        self._new_stacks: dict[int, int] = {}
        self._readings = self._failed_searches = 0

    def find(self, sightings: Iterable[Sighting], births: Mapping[int, int]) -> None:
        self._memory, self._births = self._memory or self._new_memory(), births
        if self._memory is not None:
            arch, conventions = self._memory.build.arch, self._memory.build.conventions
            for tid, registers, is_early in sightings:
                sp, root = registers.get(arch.sp, 0), registers.get(conventions.root_register, 0)
                self._follow(self._memory, tid, root - conventions.root_bias, sp)
                if is_early:
                    self._new_stacks[tid] = sp

    def read(self) -> list[HeapNews]:
        if self._memory is None:
            return []
        self._readings += 1
        stacks = {tid: sp for tid, sp in self._new_stacks.items() if tid not in self._followed}
        self._new_stacks = {}
        lacks_main = self._host.target.pid not in self._followed
        if stacks or (lacks_main and self._readings in _SEARCHES_OF_PAGES):
            self._search_pages(self._memory, stacks)
        news = [each.read() for each in self._followed.values()]
        self._followed = {tid: x for tid, x in self._followed.items() if not x.heap.has_ended}
        return [each for each in news if each]

    def _search_pages(self, memory: Memory, stacks: Mapping[int, int]) -> None:
        """For threads that no sample has caught in JavaScript. The main one needs no sample."""
        pid, ranges = self._host.target.pid, self._host.target.mapped_ranges()
        for heap in Heaps(memory).among(ranges[:_RANGES_SEARCHED]):
            self._follow(memory, pid, heap.isolate, procfs.stack_start(pid))
            with suppress(UnreadableError):
                limit = memory.word(heap.isolate + _STACK_LIMIT)
                # A guard page parts each stack from the next.
                end = next((end for start, end in ranges if start <= limit < end), 0)
                for tid, sp in stacks.items():
                    if limit < sp < end:
                        self._follow(memory, tid, heap.isolate, sp)

    def _follow(self, memory: Memory, tid: int, isolate: int, sp: int) -> None:
        """If this is an isolate, and runs on the stack that `sp` is in."""
        if tid in self._followed or self._failed_searches > _MOST_FAILED_SEARCHES:
            return
        if any(each.heap.isolate == isolate for each in self._followed.values()):
            return
        with suppress(UnreadableError):
            is_isolate = memory.word(isolate + memory.layout.isolate_itself) == isolate
            if is_isolate and 0 < sp - memory.word(isolate + _STACK_LIMIT) < _LARGEST_STACK:
                self._failed_searches += 1
                heap, tracer = _heap_of(memory, isolate, self._host.clock_offset)
                self._followed[tid] = _Followed(heap, tracer, tid, self._births.get(tid))
                self._failed_searches = 0


def _heap_of(memory: Memory, isolate: int, clock_offset: int) -> tuple[Heap, Tracer]:
    """It lies within its isolate, at a place that depends on the build, and points back to it."""
    words = np.frombuffer(memory.read(isolate, _HEAP_WITHIN), np.uint64)
    for index in np.flatnonzero(words == isolate).tolist():
        with suppress(UnreadableError):
            heap = Heap(memory, isolate + 8 * index - memory.layout.heap_isolate)
            return heap, Tracer(memory, heap, clock_offset)
    raise UnreadableError("an isolate without a heap")
