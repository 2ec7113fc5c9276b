"""DWARF 4 line tables for many functions, with the least else that addr2line needs."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from truestack.emit.line_program import DWARF_VERSION, LineProgram
from truestack.formats.elf_writer import PROGBITS, Section
from truestack.tools.line_bias import LineTable

# Readers decode a whole unit to answer for one address.
_FUNCTIONS_PER_UNIT = 64

# All numbers are from section 7.5 of DWARF 4.
# A compile unit without children: its line program, its first address and its length.
_ABBREVIATIONS = bytes((1, 0x11, 0, 0x10, 0x17, 0x11, 0x01, 0x12, 0x07, 0, 0, 0))
_UNIT = struct.Struct("<IHIBBIQQ")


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
        units += _UNIT.pack(
            _UNIT.size - 4, DWARF_VERSION, 0, 8, 1, len(programs), start, end - start
        )
        programs += _line_program(batch)
    return [
        Section(".debug_abbrev", PROGBITS, _ABBREVIATIONS),
        Section(".debug_info", PROGBITS, bytes(units)),
        Section(".debug_line", PROGBITS, bytes(programs)),
    ]


def _line_program(functions: Sequence[FunctionLines]) -> bytes:
    program = LineProgram()
    for address, size, table, bias in functions:
        # Of several rows for one address, the last holds.
        places = dict(zip(table.offsets, zip(table.files, table.lines, strict=True), strict=True))
        rows = ((written - bias, file, line) for written, (file, line) in sorted(places.items()))
        program.add(address, (row for row in rows if 0 <= row[0] < size), size)
    return bytes(program)
