"""Functions, inlined calls and lines from a small object's DWARF. Standard library only."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from truestack.errors import FormatError
from truestack.formats.dwarf_cursor import Cursor
from truestack.formats.dwarf_lines import read_line_table

_INLINED_SUBROUTINE, _SUBPROGRAM = 0x1D, 0x2E
_NAME, _STMT_LIST, _LOW_PC, _HIGH_PC, _COMP_DIR, _PRODUCER = 0x03, 0x10, 0x11, 0x12, 0x1B, 0x25
_ABSTRACT_ORIGIN, _ARTIFICIAL, _DECL_FILE, _DECL_LINE = 0x31, 0x34, 0x3A, 0x3B
_SPECIFICATION, _RANGES, _CALL_FILE, _CALL_LINE = 0x47, 0x55, 0x58, 0x59

_ADDR, _STRING, _SDATA, _STRP, _UDATA, _FLAG_PRESENT = 0x01, 0x08, 0x0D, 0x0E, 0x0F, 0x19
_REF_ADDR = 0x10
# form -> bytes in the value, or in the length before it, where 0 is a LEB128 number
_NUMBERS = {_ADDR: 8, 0x05: 2, 0x06: 4, 0x07: 8, 0x0B: 1, 0x0C: 1, _UDATA: 0, 0x17: 4, 0x20: 8}
_UNIT_REFERENCES = {0x11: 1, 0x12: 2, 0x13: 4, 0x14: 8, 0x15: 0}
_BLOCKS = {0x03: 2, 0x04: 4, 0x09: 0, 0x0A: 1, 0x18: 0}
_NEW_BASE = 2**64 - 1
# An instance refers to its abstract function, which may refer to a declaration.
_MOST_REFERENCES = 3

_Abbreviation = tuple[int, bool, list[tuple[int, int]]]


class Subprogram(NamedTuple):
    name: str | None
    file: str | None
    line: int | None
    # Made by the compiler, not written by the programmer.
    artificial: bool
    producer: str


class Scope(NamedTuple):
    """A compiled function, or one call of a function that was inlined."""

    function: Subprogram
    ranges: list[tuple[int, int]]
    # For an inlined call: the index of the scope that it is in, and its place there.
    caller: int | None
    call_line: int | None
    call_file: str | None = None


class DebugInfo(NamedTuple):
    # A caller comes before what is inlined in it.
    scopes: list[Scope]
    # (address, line), sorted.
    lines: list[tuple[int, int]]


class _Entry(NamedTuple):
    tag: int
    depth: int
    values: dict[int, Any]
    # The values of its compilation unit, and that unit's files.
    unit: dict[int, Any]
    files: dict[int, str]


def read_debug_info(section: Callable[[str], bytes]) -> DebugInfo:
    """`section` gives relocated contents by name. Damage raises FormatError."""
    try:
        reader = _Reader(section)
        return DebugInfo(reader.scopes(), sorted(reader.lines, key=lambda row: row[0]))
    except (LookupError, TypeError, AttributeError, ZeroDivisionError):
        raise FormatError("the DWARF is damaged") from None


class _Reader:
    def __init__(self, section: Callable[[str], bytes]) -> None:
        self._strings, self._range_lists = section(".debug_str"), section(".debug_ranges")
        self._line_programs, self._abbreviations = section(".debug_line"), section(".debug_abbrev")
        self._tables: dict[int, dict[int, _Abbreviation]] = {}
        self._entries: dict[int, _Entry] = {}
        self.lines: list[tuple[int, int]] = []
        cursor = Cursor(section(".debug_info"))
        while cursor.at < len(cursor.data):
            self._read_unit(cursor)

    def scopes(self) -> list[Scope]:
        scopes: list[Scope] = []
        # (depth, index) of the scopes around the entry
        around: list[tuple[int, int]] = []
        for entry in self._entries.values():
            while around and around[-1][0] >= entry.depth:
                around.pop()
            is_inlined = entry.tag == _INLINED_SUBROUTINE and bool(around)
            ranges = list(self._ranges(entry))
            if is_inlined or (entry.tag == _SUBPROGRAM and ranges):
                caller = around[-1][1] if is_inlined else None
                around.append((entry.depth, len(scopes)))
                call_line = entry.values.get(_CALL_LINE) or None
                call_file = entry.files.get(entry.values.get(_CALL_FILE, 0))
                scopes.append(Scope(self._subprogram(entry), ranges, caller, call_line, call_file))
        return scopes

    def _read_unit(self, cursor: Cursor) -> None:
        start = cursor.at
        version, end = cursor.unit()
        table = self._table(cursor.fixed(4))
        cursor.take(1)
        unit: dict[int, Any] | None = None
        files: dict[int, str] = {}
        depth = 0
        while (offset := cursor.at) < end:
            code = cursor.uleb()
            if not code:
                depth -= 1
                continue
            tag, has_children, forms = table[code]
            values = {name: self._value(cursor, form, start, version) for name, form in forms}
            if _HIGH_PC in values and (_HIGH_PC, _ADDR) not in forms:
                values[_HIGH_PC] += values[_LOW_PC]
            if unit is None:
                unit = values
                if _STMT_LIST in unit:
                    place = unit[_STMT_LIST], unit.get(_COMP_DIR, "")
                    files, rows = read_line_table(self._line_programs, *place)
                    self.lines += rows
            self._entries[offset] = _Entry(tag, depth, values, unit, files)
            depth += has_children

    def _table(self, offset: int) -> dict[int, _Abbreviation]:
        if offset not in self._tables:
            cursor = Cursor(self._abbreviations, offset)

            def attribute() -> tuple[int, int]:
                return cursor.uleb(), cursor.uleb()

            self._tables[offset] = {
                code: (cursor.uleb(), bool(cursor.fixed(1)), list(iter(attribute, (0, 0))))
                for code in iter(cursor.uleb, 0)
            }
        return self._tables[offset]

    def _value(self, cursor: Cursor, form: int, unit: int, version: int) -> Any:
        if form in _NUMBERS:
            return _number(cursor, _NUMBERS[form])
        if form in _UNIT_REFERENCES:
            return unit + _number(cursor, _UNIT_REFERENCES[form])
        if form in _BLOCKS:
            return cursor.take(_number(cursor, _BLOCKS[form]))
        if form == _STRP:
            return Cursor(self._strings, cursor.fixed(4)).string()
        if form == _STRING:
            return cursor.string()
        if form == _REF_ADDR:
            return cursor.fixed(8 if version == 2 else 4)
        if form == _SDATA:
            return cursor.sleb()
        if form == _FLAG_PRESENT:
            return True
        raise FormatError(f"the DWARF form {form:#x} is not supported")

    def _ranges(self, entry: _Entry) -> Iterator[tuple[int, int]]:
        if _HIGH_PC in entry.values:
            yield entry.values[_LOW_PC], entry.values[_HIGH_PC]
        elif _RANGES in entry.values:
            cursor = Cursor(self._range_lists, entry.values[_RANGES])
            base = entry.unit.get(_LOW_PC, 0)
            for start, end in iter(lambda: (cursor.fixed(8), cursor.fixed(8)), (0, 0)):
                if start == _NEW_BASE:
                    base = end
                else:
                    yield base + start, base + end

    def _subprogram(self, entry: _Entry) -> Subprogram:
        values: dict[int, Any] = {}
        file = None
        for _ in range(_MOST_REFERENCES):
            values = entry.values | values
            file = file or entry.files.get(entry.values.get(_DECL_FILE, 0))
            origin = entry.values.get(_ABSTRACT_ORIGIN) or entry.values.get(_SPECIFICATION)
            if origin is None:
                break
            entry = self._entries[origin]
        line, artificial = values.get(_DECL_LINE) or None, bool(values.get(_ARTIFICIAL))
        return Subprogram(values.get(_NAME), file, line, artificial, entry.unit.get(_PRODUCER, ""))


def _number(cursor: Cursor, size: int) -> int:
    return cursor.fixed(size) if size else cursor.uleb()
