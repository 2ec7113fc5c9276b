"""Where CPython keeps what a stack needs, on any 64-bit Linux. A test compares with its headers."""

import struct
from typing import NamedTuple

OLDEST, NEWEST = 11, 15
ABSENT = -1
COOKIE = b"xdebugpy"

_CANDIDATE = 0xC  # the first level of release whose layout is final


class Layout(NamedTuple):
    """Offsets in bytes, each within the structure that its name starts with."""

    runtime_interpreters: int
    interpreter_next: int
    interpreter_threads: int
    thread_previous: int
    thread_next: int
    thread_interpreter: int
    thread_id: int
    # Its innermost _PyCFrame where there are such, and else its innermost frame.
    thread_frame: int
    frame_previous: int
    frame_code: int
    frame_instruction: int
    frame_owner: int
    code_file: int
    code_name: int
    code_lines: int
    code_first_line: int
    code_bytecode: int
    # Where the characters of an ASCII string start, and those of any other.
    text_ascii: int
    text_compact: int
    text_length: int = 16
    text_state: int = 32
    # In bits.
    text_kind_shift: int = 2
    object_type: int = 8
    object_size: int = 16
    type_name: int = 24
    bytes_data: int = 32
    cframe_frame: int = ABSENT
    cframe_previous: int = ABSENT
    # Without the GIL, a thread may run its own copy of the bytecode.
    frame_copy: int = ABSENT
    code_copies: int = ABSENT


# By minor version, for those that do not describe themselves.
TABLE = {
    11: Layout(
        runtime_interpreters=40,
        interpreter_next=0,
        interpreter_threads=16,
        thread_previous=0,
        thread_next=8,
        thread_interpreter=16,
        thread_id=160,
        thread_frame=56,
        frame_previous=48,
        frame_code=32,
        frame_instruction=56,
        frame_owner=69,
        code_file=112,
        code_name=128,
        code_lines=136,
        code_first_line=72,
        code_bytecode=184,
        text_ascii=48,
        text_compact=72,
        cframe_frame=8,
        cframe_previous=16,
    ),
    12: Layout(
        runtime_interpreters=40,
        interpreter_next=0,
        interpreter_threads=72,
        thread_previous=0,
        thread_next=8,
        thread_interpreter=16,
        thread_id=144,
        thread_frame=56,
        frame_previous=8,
        frame_code=0,
        frame_instruction=56,
        frame_owner=70,
        code_file=112,
        code_name=128,
        code_lines=136,
        code_first_line=68,
        code_bytecode=192,
        text_ascii=40,
        text_compact=56,
        cframe_frame=0,
        cframe_previous=8,
    ),
}

# The words of _Py_DebugOffsets, as far as we need them. Each group starts with its structure's
# size. A field or a group came with the minor version that follows it.
_DEBUG_OFFSETS = {
    "runtime": "size finalizing interpreters_head",
    "interpreter": "size id next threads_head threads_main@14 gc imports_modules sysdict builtins "
    "ceval_gil gil_runtime_state gil_runtime_state_enabled gil_runtime_state_locked "
    "gil_runtime_state_holder code_object_generation@14 tlbc_generation@14",
    "thread": "size prev next interp current_frame base_frame@15 last_profiled_frame@15 "
    "last_profiled_frame_seq@15 thread_id native_thread_id datastack_chunk status holds_gil@15 "
    "gil_requested@15 current_exception@15 exc_state@15",
    "err_stackitem": "exc_value@15",
    "frame": "size previous executable instr_ptr localsplus owner stackpointer@14 tlbc_index@14",
    "code": "size filename name qualname linetable firstlineno argcount localsplusnames "
    "localspluskinds co_code_adaptive co_tlbc@14",
    "object": "size ob_type",
    "type": "size tp_name tp_repr tp_flags tp_basicsize@15 tp_dictoffset@15",
    "heap_type": "size@15 ht_cached_keys@15",
    "tuple": "size ob_item ob_size",
    "list": "size ob_item ob_size",
    "set": "size@14 used@14 table@14 mask@14",
    "dict": "size ma_keys ma_values",
    "float": "size ob_fval",
    "long": "size lv_tag ob_digit",
    "bytes": "size ob_size ob_sval",
    "unicode": "size state length asciiobject_size",
}
_SOURCES = {
    "runtime_interpreters": "runtime.interpreters_head",
    "interpreter_next": "interpreter.next",
    "interpreter_threads": "interpreter.threads_head",
    "thread_previous": "thread.prev",
    "thread_next": "thread.next",
    "thread_interpreter": "thread.interp",
    "thread_id": "thread.native_thread_id",
    "thread_frame": "thread.current_frame",
    "frame_previous": "frame.previous",
    "frame_code": "frame.executable",
    "frame_instruction": "frame.instr_ptr",
    "frame_owner": "frame.owner",
    "code_file": "code.filename",
    "code_name": "code.qualname",
    "code_lines": "code.linetable",
    "code_first_line": "code.firstlineno",
    "code_bytecode": "code.co_code_adaptive",
    "text_ascii": "unicode.asciiobject_size",
    "text_length": "unicode.length",
    "text_state": "unicode.state",
    "object_type": "object.ob_type",
    "object_size": "bytes.ob_size",
    "type_name": "type.tp_name",
    "bytes_data": "bytes.ob_sval",
}
_OF_COPIES = {"frame_copy": "frame.tlbc_index", "code_copies": "code.co_tlbc"}
_HEAD = struct.Struct("<8sQQ")
_LARGEST_STRUCTURE = 1 << 24
DEBUG_OFFSETS_BYTES = 1024


def of_version(version: int) -> Layout | None:
    """`version` is as PY_VERSION_HEX."""
    return TABLE.get(_minor(version))


def of_debug_offsets(data: bytes) -> Layout | None:
    """From the start of _PyRuntime. None for a version that we do not know, and for nonsense."""
    if len(data) < DEBUG_OFFSETS_BYTES or not data.startswith(COOKIE):
        return None
    _, version, is_free_threaded = _HEAD.unpack_from(data)
    if not max(TABLE) < (minor := _minor(version)) <= NEWEST:
        return None
    names = [
        f"{group}.{name}"
        for group, fields in _DEBUG_OFFSETS.items()
        for name, _, since in (field.partition("@") for field in fields.split())
        if int(since or 0) <= minor
    ]
    words = dict(zip(names, struct.unpack_from(f"<{len(names)}Q", data, _HEAD.size), strict=True))
    has_copies = is_free_threaded and minor >= 14
    offsets = {}
    for field, source in (_SOURCES | _OF_COPIES if has_copies else _SOURCES).items():
        if not words[source] < words[source.partition(".")[0] + ".size"] < _LARGEST_STRUCTURE:
            return None
        offsets[field] = words[source]
    # Strings that are not ASCII have a length and a pointer more. Without the GIL, since 3.14,
    # `interned` takes a whole byte.
    compact = offsets["text_ascii"] + 16
    return Layout(**offsets, text_compact=compact, text_kind_shift=8 if has_copies else 2)


def _minor(version: int) -> int:
    """0 for anything but a Python 3 whose layout is final."""
    return version >> 16 & 0xFF if version >> 24 == 3 and version >> 4 & 0xF >= _CANDIDATE else 0
