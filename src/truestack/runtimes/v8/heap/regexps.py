"""Reads the pattern of a regular expression that a frame was given."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from truestack.formats.v8_log import join_surrogates
from truestack.model.code import Code, FoundCode, Step
from truestack.model.frames import Frame
from truestack.runtimes.v8.code import regexp_frame
from truestack.runtimes.v8.heap.code_objects import KIND_MASK, CodeHeader
from truestack.runtimes.v8.heap.heap_reasons import PATTERN_UNPROVED
from truestack.runtimes.v8.heap.heaps import Heap, Heaps
from truestack.runtimes.v8.heap.memory import Memory, UnreadableError, half

# As words: a JSRegExp's data and source; from V8 13 on, the source in the data.
_DATA, _SOURCE, _SOURCE_IN_DATA = 3, 4, 2
# Either kind of data has its code within these.
_DATA_WORDS = 10
_CODE_WRAPPER = 3
_LONGEST_PATTERN = 1 << 20


def pattern_compiled_to(memory: Memory, pointer: int, code: CodeHeader) -> str | None:
    """None unless this is the expression that the code is for."""
    try:
        data, source = _parts(memory, pointer)
        held = set(memory.words(data - 1, _DATA_WORDS))
        # V8 12 holds code by a wrapper.
        is_its_code = code.pointer in held or (
            memory.build.version[0] == 12 and code.fields[_CODE_WRAPPER] in held
        )
        return _text(memory, source) if is_its_code else None
    except UnreadableError:
        return None


class InterpretedRegExps:
    """V8 interprets a regular expression's first run, so no code stands for it."""

    def __init__(self, memory: Memory, heaps: Heaps) -> None:
        self._memory, self._heaps = memory, heaps
        # Each heap's count of all collections at the last two surveys, between which samples lie.
        self._earlier: dict[Heap, int] = {}
        self._latest: dict[Heap, int] = {}

    def surveyed(self, heaps: Iterable[Heap]) -> None:
        self._earlier, self._latest = self._latest, {heap: heap.collections for heap in heaps}

    def interpreted_under(self, builtin: Frame, values: Iterable[int | None]) -> FoundCode | None:
        """The builtin with the pattern below it, if one of these is an expression without code."""
        for pointer in filter(None, values):
            try:
                data, source = _parts(self._memory, pointer)
                pattern = None if self._is_compiled(data) else _text(self._memory, source)
            except UnreadableError:
                continue
            if pattern is None or (heap := self._heaps.holding(pointer)) is None:
                return None
            # The expression may be young, and then moves at any collection.
            heap.refresh()
            doubt = None if self._earlier.get(heap, 0) == heap.collections else PATTERN_UNPROVED
            frames = regexp_frame(pattern)._replace(unsure=doubt), builtin
            return FoundCode(_code_showing(frames), 0, is_fleeting=True)
        return None

    def _is_compiled(self, data: int) -> bool:
        return any(map(self._is_machine_code, self._memory.words(data - 1, _DATA_WORDS)))

    def _is_machine_code(self, pointer: int) -> bool:
        memory, build = self._memory, self._memory.build
        try:
            if memory.type_of(pointer) in build.code_wrapper_types:
                pointer = memory.word(pointer + 7)
            fields = memory.fields(pointer, build.code_type, memory.layout.code_size + 8)
        except UnreadableError:
            return False
        return half(fields, memory.layout.code_flags) & KIND_MASK == memory.layout.regexp_kind


class _Shown(Code):
    def __init__(self, frames: Sequence[Frame]) -> None:
        self._frames = frames

    def frames(self, offset: int) -> Sequence[Frame]:
        return self._frames

    def step(self, offset: int, interrupted: bool) -> Step:
        return Step(None)


@lru_cache(maxsize=256)
def _code_showing(frames: tuple[Frame, ...]) -> Code:
    """One object for equal frames, so that their samples share a location."""
    return _Shown(frames)


def _parts(memory: Memory, pointer: int) -> tuple[int, int]:
    if memory.type_of(pointer) in memory.build.regexp_data_types:
        return pointer, memory.word(pointer - 1 + 8 * _SOURCE_IN_DATA)
    fields = memory.fields(pointer, memory.build.regexp_type, 8 * (_SOURCE + 1))
    return fields[_DATA], fields[_SOURCE]


def _text(memory: Memory, source: int) -> str | None:
    units = memory.string(source, _LONGEST_PATTERN)
    return None if units is None else join_surrogates(units)
