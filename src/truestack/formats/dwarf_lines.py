"""Runs the line programs of .debug_line."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from truestack.formats.dwarf_cursor import Cursor

_EXTENDED, _COPY, _ADVANCE_PC, _ADVANCE_LINE = range(4)
_CONST_ADD_PC, _FIXED_ADVANCE_PC = 8, 9
_END_SEQUENCE, _SET_ADDRESS = 1, 2
# How DWARF 5 producers describe a folder: by one field, DW_LNCT_path as a DW_FORM_line_strp.
_FOLDER_FORMAT = bytes((1, 1, 0x1F))


class LineTable(NamedTuple):
    # By file number, which counts from 1.
    files: dict[int, str]
    # (address, line). A row holds until the next, and line 0 is no line.
    rows: list[tuple[int, int]]


def read_line_table(data: bytes, offset: int, folder: str) -> LineTable:
    cursor = Cursor(data, offset)
    version, end = cursor.unit()
    program = cursor.fixed(4) + cursor.at
    step = cursor.fixed(1)
    cursor.take(2 if version >= 4 else 1)
    line_base, line_range, first_special = cursor.fixed(1, signed=True), *cursor.take(2)
    operand_counts = cursor.take(first_special - 1)
    table = LineTable(_files(cursor, folder), [])

    cursor.at = program
    address, line = 0, 1
    while cursor.at < end:
        opcode = cursor.fixed(1)
        if opcode >= first_special:
            steps, lines = divmod(opcode - first_special, line_range)
            address, line = address + steps * step, line + line_base + lines
            table.rows.append((address, line))
        elif opcode == _COPY:
            table.rows.append((address, line))
        elif opcode == _ADVANCE_PC:
            address += cursor.uleb() * step
        elif opcode == _ADVANCE_LINE:
            line += cursor.sleb()
        elif opcode == _CONST_ADD_PC:
            address += (255 - first_special) // line_range * step
        elif opcode == _FIXED_ADVANCE_PC:
            address += cursor.fixed(2)
        elif opcode == _EXTENDED:
            body = cursor.take(cursor.uleb())
            if body[0] == _SET_ADDRESS:
                address = int.from_bytes(body[1:], "little")
            elif body[0] == _END_SEQUENCE:
                address, line = 0, 1
        else:
            for _ in range(operand_counts[opcode - 1]):
                cursor.uleb()
    return table


def _files(cursor: Cursor, folder: str) -> dict[int, str]:
    folders = ["", *iter(cursor.string, "")]
    files: dict[int, str] = {}
    for name in iter(cursor.string, ""):
        index, _time, _size = cursor.uleb(), cursor.uleb(), cursor.uleb()
        files[len(files) + 1] = os.path.join(folder, folders[index], name)
    return files


def build_folders(data: bytes, strings: bytes) -> Iterator[str]:
    """Where each DWARF 5 unit was compiled, which is its first folder, named in `strings`."""
    cursor = Cursor(data)
    while cursor.at < len(data):
        end = cursor.fixed(4) + cursor.at
        if cursor.fixed(2) == 5:
            cursor.take(11)  # from the size of an address to the range of lines
            cursor.take(max(cursor.fixed(1) - 1, 0))
            if cursor.take(len(_FOLDER_FORMAT)) == _FOLDER_FORMAT and cursor.uleb():
                yield Cursor(strings, cursor.fixed(4)).string()
        cursor.at = end
