"""Finds the symbol that covers an address, without making an object for each symbol."""

import struct
from bisect import bisect_left, bisect_right
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.cache.memo import recall_bytes
from truestack.errors import FormatError
from truestack.formats.elf import SHT_DYNSYM, SHT_SYMTAB, ElfFile, Section, string_at

# Elf64_Sym in glibc's elf/elf.h
SYMBOL = np.dtype(
    [
        ("name", "<u4"),
        ("info", "u1"),
        ("other", "u1"),
        ("section", "<u2"),
        ("start", "<u8"),
        ("size", "<u8"),
    ]
)
_NO_TYPE, _FUNCTION, _INDIRECT_FUNCTION = 0, 2, 10
_LOCAL = 0
_DOLLAR = ord("$")

# An index holds these one after another, sorted by start. `reach` is the highest end so far.
_COLUMNS: dict[str, Literal["Q", "I", "B"]] = {
    "start": "Q",
    "end": "Q",
    "reach": "Q",
    "name": "I",
    "info": "B",
}
_BYTES_PER_SYMBOL = sum(map(struct.calcsize, _COLUMNS.values()))
# A smaller table is sorted sooner than its index is read from the cache.
_LEAST_SYMBOLS_TO_KEEP = 20_000


class Symbol(NamedTuple):
    name: str
    start: int
    size: int


def read_symbols(elf: ElfFile, section: Section) -> tuple[NDArray[np.void], memoryview | bytes]:
    """The rows of a symbol section, and the strings that name them."""
    if section.link >= len(elf.sections):
        raise FormatError("a symbol table has no string table")
    data = elf.contents(section)
    rows = np.frombuffer(data, SYMBOL, len(data) // SYMBOL.itemsize)
    return rows, elf.contents(elf.sections[section.link])


class SymbolTable:
    """The code symbols of one section of symbols. Names are as the linker saw them."""

    def __init__(self, elf: ElfFile, section: Section) -> None:
        rows, self._strings = read_symbols(elf, section)
        is_kept = elf.identity and len(rows) >= _LEAST_SYMBOLS_TO_KEEP
        name = f"{elf.identity}.{section.offset:x}.symbols" if is_kept else None
        index = recall_bytes(name, lambda: _index(elf, section, rows, self._strings))
        count = len(index) // _BYTES_PER_SYMBOL
        columns = {}
        for column, code in _COLUMNS.items():
            size = count * struct.calcsize(code)
            # Indexing a memoryview gives Python integers, several times faster than NumPy's.
            columns[column], index = index[:size].cast(code), index[size:]
        self._starts, self._ends, self._reach = columns["start"], columns["end"], columns["reach"]
        self._name_offsets, self._infos = columns["name"], columns["info"]
        self._chosen: dict[int, Symbol] = {}

    def row_at(self, address: int) -> int | None:
        row = bisect_right(self._starts, address) - 1
        if row < 0 or self._reach[row] <= address:
            return None
        while self._ends[row] <= address:
            row -= 1
        return row

    def find(self, address: int) -> Symbol | None:
        if (row := self.row_at(address)) is None:
            return None
        if row not in self._chosen:
            self._chosen[row] = self._best_alias(row)
        return self._chosen[row]

    def forget(self) -> None:
        self._chosen = {}

    def _best_alias(self, last: int) -> Symbol:
        """Of the names for one piece of code, the one that a programmer would have called."""
        start, end = self._starts[last], self._ends[last]
        choices = []
        for row in range(bisect_left(self._starts, start), last + 1):
            if self._ends[row] >= end:
                info = self._infos[row]
                name, at, version = string_at(self._strings, self._name_offsets[row]).partition("@")
                is_label, is_local = info & 15 == _NO_TYPE, info >> 4 == _LOCAL
                is_outdated = bool(at) and not version.startswith("@")
                # The vDSO's plain aliases would read as libc's functions calling themselves.
                underscores = -1 if "__vdso_" in name else len(name) - len(name.lstrip("_"))
                choices.append((is_label, is_local, is_outdated, underscores, len(name), name))
        return Symbol(min(choices)[-1], start, end - start)


def _index(
    elf: ElfFile, section: Section, rows: NDArray[np.void], strings: memoryview | bytes
) -> bytes:
    section_ends = np.zeros(1 << 16, np.uint64)
    for index, each in enumerate(elf.sections[: len(section_ends)]):
        if each.executable:
            section_ends[index] = (each.address + each.size) % 2**64
    kinds = rows["info"] & 15
    initials = np.frombuffer(strings or b"\0", np.uint8).take(rows["name"], mode="clip")
    # AArch64 marks the starts of code and data with labels such as $x.
    labels = (kinds == _NO_TYPE) & (initials != _DOLLAR)
    is_code = (kinds == _FUNCTION) | (kinds == _INDIRECT_FUNCTION) | labels
    kept = np.flatnonzero(is_code & (initials != 0) & (section_ends[rows["section"]] != 0))
    rows = rows.take(kept[np.argsort(rows["start"][kept])])

    starts = np.ascontiguousarray(rows["start"])
    ends = starts + rows["size"]
    sized_reach = np.maximum.accumulate(ends)
    # Assembly may give no size. Such a function runs to the next symbol, which is a safe guess
    # only where local functions are listed too.
    if section.type == SHT_SYMTAB and (rows["info"] == _LOCAL << 4 | _FUNCTION).any():
        bare = np.flatnonzero(rows["size"] == 0)
        following = np.searchsorted(starts, starts[bare], "right")
        limit = section_ends[rows["section"][bare]]
        limit = np.minimum(limit, np.append(starts, np.uint64(2**64 - 1))[following])
        is_inner_label = sized_reach[following - 1] > starts[bare]
        ends[bare] = np.where(is_inner_label, starts[bare], limit)
    columns = {
        "start": starts,
        "end": ends,
        "reach": np.maximum.accumulate(ends),
        "name": rows["name"],
        "info": rows["info"],
    }
    return b"".join(columns[name].astype(code).tobytes() for name, code in _COLUMNS.items())


def symbol_tables(elf: ElfFile) -> list[SymbolTable]:
    """The full table if the file has a sound one, or else that of its exported symbols."""
    for kind in (SHT_SYMTAB, SHT_DYNSYM):
        try:
            if tables := [SymbolTable(elf, each) for each in elf.sections if each.type == kind]:
                return tables
        except FormatError:
            continue
    return []
