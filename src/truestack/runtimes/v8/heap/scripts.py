"""Gives functions that were read from a heap their scripts, and so their files and lines."""

from collections import deque
from collections.abc import Container
from weakref import WeakValueDictionary

from truestack.model.frames import Function
from truestack.runtimes.v8.functions import JsFunction
from truestack.runtimes.v8.heap.heaps import LOST, Heap
from truestack.runtimes.v8.heap.layout import ScriptWord
from truestack.runtimes.v8.heap.memory import Memory, UnreadableError, smi
from truestack.runtimes.v8.heap.objects import FunctionKey, SharedFunction
from truestack.runtimes.v8.scripts import Script, Scripts

_LONGEST_URL = 16 << 20  # a data: URL holds its script
_ATTEMPTS = 3
# Scripts that no known code refers to are kept a while, since a source map is slow to load.
_RECENT_SCRIPTS = 64


class _Function(JsFunction):
    __slots__ = ("__weakref__", "_plain_name")

    def __init__(self, shared: SharedFunction, script: Script) -> None:
        super().__init__(b"")
        self._plain_name = shared.name
        self.script, self.start, self.end = script, shared.key.start, shared.key.end

    @property
    def parts(self) -> tuple[str, str, int | None, int | None]:
        return self._plain_name, "", None, None


class _Copy:
    """A `ScriptOrigin`."""

    def __init__(self, url: str, units: str | None, offsets: tuple[int, int]) -> None:
        self._url, self._units, self._offsets = url, units, offsets

    def escaped_url(self) -> str:
        return self._url.encode("unicode_escape").decode()

    def units(self) -> str | None:
        return self._units

    def offsets(self) -> tuple[int, int] | None:
        return self._offsets

    def first_function(self) -> None:
        return None

    def last_functions(self, count: int) -> list[tuple[bytes, int]]:
        return []

    def function_at(self, offset: int) -> None:
        return None


class HeapFunctions:
    """Each lives for as long as some code refers to it."""

    def __init__(self, memory: Memory, scripts: Scripts) -> None:
        self._memory, self._shared = memory, scripts
        self._functions: WeakValueDictionary[tuple[Heap, FunctionKey], JsFunction]
        self._functions = WeakValueDictionary()
        self._scripts: WeakValueDictionary[tuple[Heap, int], Script] = WeakValueDictionary()
        self._recent: deque[Script] = deque(maxlen=_RECENT_SCRIPTS)

    def named(self, heap: Heap, shared: SharedFunction) -> JsFunction | None:
        """Call soon after `shared` was read, while it still leads to its script."""
        if (function := self._functions.get((heap, shared.key))) is None:
            if (script := self._script(heap, shared)) is None:
                return None
            function = self._functions[heap, shared.key] = _Function(shared, script)
        return function

    def among(self, identities: Container[Function]) -> list[tuple[FunctionKey, JsFunction]]:
        return [(key, x) for (_, key), x in self._functions.items() if x.is_among(identities)]

    def clear(self) -> None:
        self._recent.clear()

    def _script(self, heap: Heap, shared: SharedFunction) -> Script | None:
        key = heap, shared.key.script
        if (script := self._scripts.get(key)) is None:
            copies = (self._copy(shared) for _ in range(_ATTEMPTS))
            # A worker in the place of one that has ended gives its scripts the same ids.
            if (copy := next(filter(None, copies), None)) is None or heap.refresh() == LOST:
                return None
            script = self._scripts[key] = Script(self._shared, copy)
        if script not in self._recent:
            self._recent.append(script)
        return script

    def _copy(self, shared: SharedFunction) -> _Copy | None:
        """Young strings move at any collection, so the script must point to the same ones after."""
        memory, script_type, size = (
            self._memory,
            self._memory.build.script_type,
            8 * (ScriptWord.ID + 1),
        )
        try:
            fields = memory.fields(shared.script, script_type, size)
            if smi(fields[ScriptWord.ID]) != shared.key.script:
                return None
            url, units = (
                memory.string(fields[ScriptWord.NAME], _LONGEST_URL),
                memory.string(fields[ScriptWord.SOURCE]),
            )
            after = memory.fields(shared.script, script_type, size)
        except UnreadableError:
            return None
        if any(
            fields[index] != after[index]
            for index in (ScriptWord.SOURCE, ScriptWord.NAME, ScriptWord.ID)
        ):
            return None
        return _Copy(
            url or "",
            units,
            (smi(fields[ScriptWord.LINE_OFFSET]), smi(fields[ScriptWord.COLUMN_OFFSET])),
        )
