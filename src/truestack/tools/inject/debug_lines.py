"""DWARF 4 line tables for many functions, with the least else that addr2line needs."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from truestack.emit.eh_frame_writer import sleb, uleb
from truestack.formats.elf_writer import PROGBITS, Section
from truestack.tools.line_bias import LineTable

# Readers decode a whole unit to answer for one address.
_FUNCTIONS_PER_UNIT = 64

# All numbers are from sections 7.5 and 7.21 of DWARF 4.
# A compile unit without children: its line program, its first address and its length.
_ABBREVIATIONS = bytes((1, 0x11, 0, 0x10, 0x17, 0x11, 0x01, 0x12, 0x07, 0, 0, 0))
_UNIT = struct.Struct("<IHIBBIQQ")
_VERSION = 4
# One-byte instructions, all statements; the operand counts of the twelve standard opcodes.
_PARAMETERS = bytes((1, 1, 1, 0, 1, 13, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1))
_COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE = b"\1", b"\2", b"\3", b"\4"
_SET_ADDRESS, _END_SEQUENCE = b"\0\x09\2", b"\0\1\1"


class FunctionLines(NamedTuple):
    address: int
    size: int
    table: LineTable
    bias: int


def debug_sections(functions: Sequence[FunctionLines]) -> list[Section]:
    """`functions` are in order of address."""
    if not functions:
        return []
    units, programs = bytearray(), bytearray()
    for first in range(0, len(functions), _FUNCTIONS_PER_UNIT):
        batch = functions[first : first + _FUNCTIONS_PER_UNIT]
        start, end = batch[0].address, batch[-1].address + batch[-1].size
        units += _UNIT.pack(_UNIT.size - 4, _VERSION, 0, 8, 1, len(programs), start, end - start)
        programs += _line_program(batch)
    return [
        Section(".debug_abbrev", PROGBITS, _ABBREVIATIONS),
        Section(".debug_info", PROGBITS, bytes(units)),
        Section(".debug_line", PROGBITS, bytes(programs)),
    ]


def _line_program(functions: Sequence[FunctionLines]) -> bytes:
    numbers: dict[str, int] = {}
    body = b"".join(_sequence(function, numbers) for function in functions)
    # No folder, time or size follows a name; an empty one would end the list.
    files = b"".join((_text(name) or b"?") + bytes(4) for name in numbers)
    header = _PARAMETERS + b"\0" + files + b"\0"
    return struct.pack("<IHI", 6 + len(header) + len(body), _VERSION, len(header)) + header + body


def _sequence(function: FunctionLines, numbers: dict[str, int]) -> bytes:
    address, size, table, bias = function
    # Of several rows for one address, the last holds.
    rows = dict(zip(table.offsets, zip(table.lines, table.files, strict=True), strict=True))
    parts = [_SET_ADDRESS, address.to_bytes(8, "little")]
    at, line, number = 0, 1, 1
    for written, (new_line, file) in sorted(rows.items()):
        if 0 <= (offset := written - bias) < size:
            if (new_number := numbers.setdefault(file, len(numbers) + 1)) != number:
                parts += _SET_FILE, uleb(new_number)
            parts += _ADVANCE_PC, uleb(offset - at), _ADVANCE_LINE, sleb(new_line - line), _COPY
            at, line, number = offset, new_line, new_number
    return b"".join([*parts, _ADVANCE_PC, uleb(size - at), _END_SEQUENCE]) if parts[2:] else b""


def _text(name: str) -> bytes:
    # Perf reads addr2line's answers line by line.
    return b"" if "\0" in name else name.replace("\n", " ").encode()
