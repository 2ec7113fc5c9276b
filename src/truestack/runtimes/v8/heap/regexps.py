"""Reads the pattern of a regular expression that a frame was given."""

from truestack.formats.v8_log import join_surrogates
from truestack.runtimes.v8.heap.code_objects import CodeHeader
from truestack.runtimes.v8.heap.memory import Memory, UnreadableError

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


def pattern_of(memory: Memory, pointer: int) -> str | None:
    """None for any other value."""
    try:
        return _text(memory, _parts(memory, pointer)[1])
    except UnreadableError:
        return None


def _parts(memory: Memory, pointer: int) -> tuple[int, int]:
    if memory.type_of(pointer) in memory.build.regexp_data_types:
        return pointer, memory.word(pointer - 1 + 8 * _SOURCE_IN_DATA)
    fields = memory.fields(pointer, memory.build.regexp_type, 8 * (_SOURCE + 1))
    return fields[_DATA], fields[_SOURCE]


def _text(memory: Memory, source: int) -> str | None:
    units = memory.string(source, _LONGEST_PATTERN)
    return None if units is None else join_surrogates(units)
