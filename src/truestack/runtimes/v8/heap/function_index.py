"""Finds the function of some bytecode by looking at all the functions of its isolate."""

import time
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from truestack.runtimes.v8.heap.heaps import PAGE_BYTES, Heap
from truestack.runtimes.v8.heap.memory import Memory, UnreadableError
from truestack.runtimes.v8.heap.script_list import ScriptLists

# Script::kInfosOffset
_SCRIPT_FUNCTIONS = 88
_WEAK_TAG, _CLEARED = 3, 3
_MOST_SCRIPTS, _MOST_FUNCTIONS = 50_000, 2_000_000
# Of the recorder's time, the index takes no more than one part in this many.
_REST = 30

_Words = NDArray[np.uint64]


class FunctionIndex:
    """For a frame whose closure was gone when it was read. It is made anew when that is due."""

    def __init__(self, memory: Memory, lists: ScriptLists, heap: Heap) -> None:
        self._memory, self._lists, self._heap = memory, lists, heap
        self._data: _Words = np.empty(0, np.uint64)
        self._functions = self._data
        self._due = 0.0

    def holders(self, data: list[int]) -> Iterator[int]:
        """Pointers to what may be functions with one of these as their code or bytecode."""
        wanted = np.array(data, np.uint64)
        yield from self._functions[np.isin(self._data, wanted)].tolist()
        if (began := time.monotonic()) >= self._due:
            with suppress(UnreadableError):
                self._rebuild()
            self._due = began + _REST * (time.monotonic() - began)
            yield from self._functions[np.isin(self._data, wanted)].tolist()

    def _rebuild(self) -> None:
        lists, count = [np.empty(0, np.uint64)], 0
        for script in self._lists.last(self._heap, _MOST_SCRIPTS):
            with suppress(UnreadableError):
                listed = self._memory.array(self._memory.word(script - 1 + _SCRIPT_FUNCTIONS))
                lists.append(np.asarray(listed, np.uint64))
                if (count := count + len(listed)) > _MOST_FUNCTIONS:
                    break
        addresses = np.unique(_weakly_held(np.concatenate(lists)))
        self._functions, self._data = addresses + np.uint64(1), np.zeros_like(addresses)
        pages = addresses // np.uint64(PAGE_BYTES)
        bounds = [0, *(np.flatnonzero(pages[1:] != pages[:-1]) + 1).tolist(), len(addresses)]
        for first, end in zip(bounds, bounds[1:] if len(addresses) else (), strict=False):
            indexes = (addresses[first:end] - addresses[first]) // np.uint64(8) + np.uint64(1)
            with suppress(UnreadableError):
                words = self._memory.words(int(addresses[first]), int(indexes[-1]) + 1)
                self._data[first:end] = np.asarray(words, np.uint64)[indexes]


def _weakly_held(words: _Words) -> _Words:
    """The addresses of the objects that these still refer to."""
    alive: _Words = words[(words & np.uint64(7) == _WEAK_TAG) & (words != _CLEARED)]
    return alive - np.uint64(_WEAK_TAG)
