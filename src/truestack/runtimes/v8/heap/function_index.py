"""Finds the function of some bytecode by looking at all the functions of its isolate."""

import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from truestack.runtimes.v8.heap.heaps import PAGE_BYTES, Heap
from truestack.runtimes.v8.heap.layout import CLEARED, ScriptWord
from truestack.runtimes.v8.heap.memory import Memory, UnreadableError
from truestack.runtimes.v8.heap.objects import INTERPRETER_DATA_BYTECODE, SHARED_DATA
from truestack.runtimes.v8.heap.script_list import ScriptLists

_WEAK_TAG = 3
_MOST_SCRIPTS, _MOST_FUNCTIONS, _MOST_PAGES = 50_000, 2_000_000, 4096
# Over any longer time, the index takes no more than one part in this many of it.
_REST, _LONGER_SECONDS = 30, 15.0

_Words = NDArray[np.uint64]


class FunctionIndex:
    """For a frame whose closure was gone when it was read."""

    def __init__(self, memory: Memory, lists: ScriptLists, heap: Heap) -> None:
        self._memory, self._lists, self._heap = memory, lists, heap
        self._functions = np.empty(0, np.uint64)
        # A row for each way by which a function may lead to its bytecode, and a column for each.
        self._reached = np.empty((0, 0), np.uint64)
        self._paid_until = 0.0
        # Samples were taken since it was made.
        self.is_stale = True

    def holders(self, bytecode: int) -> Iterator[int]:
        """Pointers to what may be the function with this bytecode."""
        yield from self._with(np.uint64(bytecode))
        if self.is_stale and (now := time.monotonic()) + _LONGER_SECONDS >= self._paid_until:
            self.is_stale, began = False, time.thread_time()
            with suppress(UnreadableError):
                self._rebuild()
            self._paid_until = max(self._paid_until, now) + _REST * (time.thread_time() - began)
            yield from self._with(np.uint64(bytecode))

    def _with(self, bytecode: np.uint64) -> list[int]:
        found: list[int] = self._functions[(self._reached == bytecode).any(axis=0)].tolist()
        return found

    def _rebuild(self) -> None:
        lists, count = [np.empty(0, np.uint64)], 0
        for script in self._lists.last(self._heap, _MOST_SCRIPTS):
            with suppress(UnreadableError):
                listed = self._memory.array(
                    self._memory.word(script - 1 + 8 * ScriptWord.FUNCTIONS)
                )
                lists.append(np.asarray(listed, np.uint64))
                if (count := count + len(listed)) > _MOST_FUNCTIONS:
                    break
        functions = _weakly_held(np.concatenate(lists))
        data = self._field_of_each(functions, SHARED_DATA)
        in_baseline = self._field_of_each(data, self._memory.layout.code_deopt_data)
        held = np.concatenate([data, in_baseline])
        wrapped = self._field_of_each(held, INTERPRETER_DATA_BYTECODE)
        self._functions = functions
        self._reached = np.concatenate([held, wrapped]).reshape(4, len(functions))

    def _field_of_each(self, pointers: _Words, offset: int) -> _Words:
        """With one read for each page, since such objects lie together. 0 where there is none."""
        fields = np.zeros_like(pointers)
        order = np.flatnonzero(pointers & np.uint64(7) == 1)
        order = order[np.argsort(pointers[order])]
        addresses = pointers[order] + np.uint64(offset - 1)
        pages = addresses // np.uint64(PAGE_BYTES)
        starts = np.flatnonzero(np.diff(pages, prepend=np.uint64(0))).tolist()
        for first, end in pairwise([*starts, len(addresses)][:_MOST_PAGES]):
            indexes = (addresses[first:end] - addresses[first]) // np.uint64(8)
            with suppress(UnreadableError):
                words = self._memory.words(int(addresses[first]), int(indexes[-1]) + 1)
                fields[order[first:end]] = np.asarray(words, np.uint64)[indexes]
        return fields


def _weakly_held(words: _Words) -> _Words:
    """Pointers to the objects that these still refer to."""
    alive: _Words = words[(words & np.uint64(7) == _WEAK_TAG) & (words != CLEARED)]
    return alive - np.uint64(_WEAK_TAG - 1)
