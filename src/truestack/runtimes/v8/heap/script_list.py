"""An isolate's list of all its scripts, in the order in which they were compiled."""

from bisect import bisect_right
from collections import deque
from collections.abc import Sequence
from operator import itemgetter

from truestack.runtimes.v8.heap.heaps import Heap
from truestack.runtimes.v8.heap.layout import CLEARED, ScriptWord
from truestack.runtimes.v8.heap.memory import LARGEST_TABLE, Memory, UnreadableError, smi, strong

_ROOTS = 1536
# As words: a WeakArrayList's length and first element.
_LIST_LENGTH, _LIST_START = 2, 3
_LAST_FEW = 8
_SETTLING_NS = 1_000_000_000
_LONGEST_HISTORY = 1024


class ScriptLists:
    """It is one of each isolate's roots, and the same one in all."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._root: int | None = None

    def last(self, heap: Heap, count: int) -> list[int]:
        """Pointers to those of the last `count` that are alive. Raises UnreadableError."""
        if self._root is None:
            roots = enumerate(self._memory.words(heap.isolate, _ROOTS))
            self._root = next((index for index, root in roots if self._lists_scripts(root)), None)
        if self._root is None:
            raise UnreadableError("no list of scripts")
        return self._last_in(self._memory.word(heap.isolate + 8 * self._root), count)

    def newest_id(self, heap: Heap) -> int | None:
        try:
            scripts = self.last(heap, _LAST_FEW)
            return self._id_of(scripts[-1]) if scripts else None
        except UnreadableError:
            return None

    def _id_of(self, script: int) -> int:
        fields = self._memory.fields(
            script, self._memory.build.script_type, 8 * (ScriptWord.ID + 1)
        )
        return smi(fields[ScriptWord.ID])

    def _lists_scripts(self, root: int) -> bool:
        try:
            return any(self._id_of(script) for script in self._last_in(root, _LAST_FEW))
        except UnreadableError:
            return False

    def _last_in(self, pointer: int, count: int) -> list[int]:
        header = self._memory.fields(pointer, self._memory.build.list_type, 8 * _LIST_START)
        if not 0 <= (length := smi(header[_LIST_LENGTH])) <= LARGEST_TABLE // 8:
            raise UnreadableError("a list is too long")
        skipped = max(length - count, 0)
        start = pointer - 1 + 8 * (_LIST_START + skipped)
        words: Sequence[int] = self._memory.words(start, length - skipped)
        return [strong(word) for word in words if word != CLEARED]


class LivingScripts:
    """Of one heap in one epoch. The list grows at its end, and only a collection clears entries."""

    def __init__(self, lists: ScriptLists, heap: Heap) -> None:
        self._lists, self._heap = lists, heap
        self._known: set[int] = set()

    def __contains__(self, script: int) -> bool:
        for count in (_LAST_FEW, LARGEST_TABLE):
            if script not in self._known:
                self._known.update(self._lists.last(self._heap, count))
        return script in self._known


class ScriptHistory:
    """How old one isolate's scripts are, by their ids, which count up from 1."""

    def __init__(self) -> None:
        # When each id was first seen to be the newest.
        self._newest: deque[tuple[int, int]] = deque(maxlen=_LONGEST_HISTORY)
        self._last_look = 0

    def add(self, time: int, newest: int | None) -> None:
        if newest is not None:
            self._last_look = time
            if not self._newest or newest > self._newest[-1][1]:
                self._newest.append((time, newest))

    def existed(self, script: int, time: int) -> bool:
        row = bisect_right(self._newest, time, key=itemgetter(0))
        return row > 0 and script <= self._newest[row - 1][1]

    def has_grown_since(self, time: int) -> bool:
        return len(self._newest) > 1 and self._newest[-1][0] > time

    def is_settled(self, script: int, time: int) -> bool:
        """It was there long before, or no script at all has been seen to come."""
        is_quiet = len(self._newest) == 1 and self._newest[0][0] < self._last_look
        return self.existed(script, self._last_look if is_quiet else time - _SETTLING_NS)
