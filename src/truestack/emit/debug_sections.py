"""A code object's positions as DWARF 4, from which gdb shows lines and inlined frames."""

import struct
from itertools import groupby, pairwise

from truestack.emit.code_object import Code
from truestack.emit.line_program import DWARF_VERSION, LineProgram, file_name
from truestack.emit.source_positions import Function, Position, encode_name, stack_of
from truestack.formats.elf_writer import PROGBITS, Section

# All numbers are from section 7.5 of DWARF 4. An attribute is a name and a form.
_COMPILE_UNIT, _SUBPROGRAM, _INLINED_SUBROUTINE = 0x11, 0x2E, 0x1D
_NAME, _LANGUAGE, _LINES, _INLINE = (0x03, 0x08), (0x13, 0x0B), (0x10, 0x17), (0x20, 0x0B)
_START, _SIZE, _RANGES, _ORIGIN = (0x11, 0x01), (0x12, 0x07), (0x55, 0x17), (0x31, 0x13)
_DECLARED_AT, _CALLED_AT = (0x3A, 0x06, 0x3B, 0x06), (0x58, 0x06, 0x59, 0x06)
_C99 = 0x0C

_UNIT, _COMPILED, _INLINED, _CALL = range(1, 5)
_ABBREVIATIONS = bytes(
    (
        *(_UNIT, _COMPILE_UNIT, 1, *_LANGUAGE, *_LINES, *_START, *_SIZE, *_NAME, 0, 0),
        *(_COMPILED, _SUBPROGRAM, 1, *_START, *_SIZE, *_DECLARED_AT, *_NAME, 0, 0),
        *(_INLINED, _SUBPROGRAM, 0, *_INLINE, *_DECLARED_AT, *_NAME, 0, 0),
        *(_CALL, _INLINED_SUBROUTINE, 1, *_ORIGIN, *_RANGES, *_CALLED_AT, 0, 0),
        0,
    )
)
_UNIT_HEADER = struct.Struct("<IHIB")
_END_OF_CHILDREN = b"\0"


class _Body:
    """One copy of a function in the code. Its ranges ascend, and hold those of its callees."""

    def __init__(self, function: Function, call: Position | None) -> None:
        self.function, self.call = function, call
        self.ranges: list[tuple[int, int]] = []
        self.callees: dict[tuple[Function, int | None, int | None], _Body] = {}

    def cover(self, start: int, end: int) -> None:
        if self.ranges and self.ranges[-1][1] == start:
            start = self.ranges.pop()[0]
        self.ranges.append((start, end))


def debug_sections(code: Code, address: int) -> list[Section]:
    if not code.positions:
        return []
    ends = [*(offset for offset, _ in code.positions[1:]), code.size]
    spans = [(start, end, at) for (start, at), end in zip(code.positions, ends, strict=True)]
    lines = _line_program(spans, address)
    info, ranges = _unit(code, address, _bodies(code.function, spans), lines)
    return [
        Section(".debug_abbrev", PROGBITS, _ABBREVIATIONS),
        Section(".debug_info", PROGBITS, info),
        Section(".debug_line", PROGBITS, bytes(lines)),
        Section(".debug_ranges", PROGBITS, ranges),
    ]


def _line_program(spans: list[tuple[int, int, Position]], address: int) -> LineProgram:
    """An unknown line is a gap between sequences: gdb takes a line 0 to be the line before it."""
    lines = LineProgram()
    for _, group in groupby(spans, lambda span: bool(span[2].function.script and span[2].line)):
        run = list(group)
        rows = (
            (start, at.function.script.name, at.line)
            for start, _, at in run
            if at.function.script and at.line
        )
        lines.add(address, rows, run[-1][1])
    return lines


def _bodies(compiled: Function, spans: list[tuple[int, int, Position]]) -> _Body:
    root = _Body(compiled, None)
    for start, end, position in spans:
        body = root
        for call, callee in pairwise(reversed(stack_of(position))):
            key = callee.function, call.line, call.column
            body = body.callees.setdefault(key, _Body(callee.function, call))
            body.cover(start, end)
    return root


def _unit(code: Code, address: int, root: _Body, lines: LineProgram) -> tuple[bytes, bytes]:
    """The contents of .debug_info and .debug_ranges."""

    def place(function: Function, line: int | None) -> bytes:
        known = (lines.file_number(function.script.name), line) if function.script and line else ()
        return struct.pack("<II", *known or (0, 0))

    def declaration(function: Function) -> bytes:
        return place(function, function.line) + encode_name(function.name) + b"\0"

    extent, script = struct.pack("<QQ", address, code.size), code.function.script
    info = bytearray(_UNIT_HEADER.size) + struct.pack("<BBI", _UNIT, _C99, 0) + extent
    info += file_name(script.name if script else code.name) + b"\0"
    calls, ranges = bytearray(), bytearray()
    origins: dict[Function, int] = {}
    # None closes a list of children. Inlining may be too deep for recursion.
    waiting: list[_Body | None] = [None, *reversed(root.callees.values())]
    while waiting:
        if (body := waiting.pop()) is None:
            calls += _END_OF_CHILDREN
            continue
        if body.function not in origins:
            origins[body.function] = len(info)
            info += bytes((_INLINED, 1)) + declaration(body.function)
        assert body.call is not None
        calls += struct.pack("<BII", _CALL, origins[body.function], len(ranges))
        calls += place(body.call.function, body.call.line)
        ranges += b"".join(struct.pack("<QQ", *each) for each in (*body.ranges, (0, 0)))
        waiting += None, *reversed(body.callees.values())
    info += bytes((_COMPILED,)) + extent + declaration(code.function) + calls + _END_OF_CHILDREN
    _UNIT_HEADER.pack_into(info, 0, len(info) - 4, DWARF_VERSION, 0, 8)
    return bytes(info), bytes(ranges)
