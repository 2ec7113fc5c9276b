"""Finds the function of some bytecode by looking at all the functions of its isolate."""

import time
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from truestack.runtimes.v8.heap.heaps import PAGE_BYTES, Heap
from truestack.runtimes.v8.heap.memory import LARGEST_TABLE, Memory, UnreadableError, smi

_ROOTS = 1536
# Script::kInfosOffset, and a WeakArrayList's length and first element, as words.
_SCRIPT_FUNCTIONS, _LIST_LENGTH, _LIST_START = 11, 2, 3
_WEAK_TAG, _CLEARED = 3, 3
_MOST_SCRIPTS, _MOST_FUNCTIONS = 50_000, 2_000_000
# Of the recorder's time, the index takes no more than one part in this many.
_REST = 30

_Words = NDArray[np.uint64]


class FunctionIndex:
    """For a frame whose closure was gone when it was read. It is made anew when that is due."""

    def __init__(self, memory: Memory, heap: Heap) -> None:
        self._memory, self._heap = memory, heap
        self._scripts_root: int | None = None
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
        for script in self._scripts():
            with suppress(UnreadableError):
                listed = self._memory.array(self._memory.word(script + 8 * _SCRIPT_FUNCTIONS))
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

    def _scripts(self) -> list[int]:
        if self._scripts_root is None:
            roots = enumerate(self._memory.words(self._heap.isolate, _ROOTS))
            found = (index for index, root in roots if root & 7 == 1 and self._lists_scripts(root))
            if (index := next(found, None)) is None:
                return []
            self._scripts_root = self._heap.isolate + 8 * index
        return self._listed(self._memory.word(self._scripts_root))[-_MOST_SCRIPTS:]

    def _lists_scripts(self, root: int) -> bool:
        try:
            last = self._listed(root)[-1:]
            return (
                bool(last) and self._memory.type_of(last[0] + 1) == self._memory.build.script_type
            )
        except UnreadableError:
            return False

    def _listed(self, pointer: int) -> list[int]:
        header = self._memory.fields(pointer, self._memory.build.list_type, 8 * _LIST_START)
        if not 0 <= (length := smi(header[_LIST_LENGTH])) <= LARGEST_TABLE // 8:
            raise UnreadableError("a list is too long")
        words = self._memory.words(pointer - 1 + 8 * _LIST_START, length)
        addresses: list[int] = _weakly_held(np.asarray(words, np.uint64)).tolist()
        return addresses


def _weakly_held(words: _Words) -> _Words:
    """The addresses of the objects that these still refer to."""
    alive: _Words = words[(words & np.uint64(7) == _WEAK_TAG) & (words != _CLEARED)]
    return alive - np.uint64(_WEAK_TAG)
