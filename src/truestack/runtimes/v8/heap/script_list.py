"""An isolate's list of all its scripts, in the order in which they were compiled."""

from collections import deque
from collections.abc import Sequence

from truestack.runtimes.v8.heap.heaps import Heap
from truestack.runtimes.v8.heap.memory import LARGEST_TABLE, Memory, UnreadableError, smi, strong

_ROOTS = 1536
# As words: a WeakArrayList's length and first element, and a Script's id.
_LIST_LENGTH, _LIST_START, _SCRIPT_ID = 2, 3, 8
_CLEARED = 3
_LAST_FEW = 8
_SETTLING_NS = 2_000_000_000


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
        fields = self._memory.fields(script, self._memory.build.script_type, 8 * (_SCRIPT_ID + 1))
        return smi(fields[_SCRIPT_ID])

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
        return [strong(word) for word in words if word != _CLEARED]


class ScriptHistory:
    """Tells which of one isolate's scripts are *settled*: not part of a stream of new code."""

    def __init__(self) -> None:
        # When each id was first seen to be the newest.
        self._newest: deque[tuple[int, int]] = deque()

    def settled(self, time: int, newest: int | None) -> int:
        """The highest such id, given another look. Ids start at 1."""
        if newest is None:
            return 0
        seen = self._newest
        if not seen or newest > seen[-1][1]:
            seen.append((time, newest))
        while len(seen) > 1 and seen[1][0] + _SETTLING_NS <= time:
            seen.popleft()
        since, oldest = seen[0]
        is_quiet = len(seen) == 1 and since < time
        return oldest if is_quiet or since + _SETTLING_NS <= time else 0
