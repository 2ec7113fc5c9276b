"""Reads an unwinding record the way its writer meant it, whether or not perf would."""

import functools
from typing import NamedTuple

from truestack.errors import FormatError
from truestack.formats import cfi
from truestack.formats.eh_frame import PCREL, Fde, FrameSection
from truestack.formats.jitdump import Load, Unwinding, padded
from truestack.model.rules import Rule

# V8 reports sizes rounded up to 4, so its FDEs may be this much shorter than the code.
HARMLESS_SHORTFALL = 3

_BASE = 0x70
# A CIE starts with its length and then four zero bytes; a header starts with version 1.
_HEADER_VERSION = b"\1"
_CIE_ID = bytes(4)

Rows = tuple[tuple[int, Rule], ...]


class Entry(NamedTuple):
    """An FDE. `start` counts from the code's first byte, and the offsets of rules from `start`."""

    start: int
    size: int
    rules: Rows
    fde: Fde


class Tables(NamedTuple):
    """One unwinding record. `entries` are in order of start, and need not fit the code."""

    frame: bytes
    header: bytes
    header_first: bool
    entries: tuple[Entry, ...]
    # Why the rest of the entries cannot be read.
    fault: str | None
    # Where the first entry starts and the last one ends.
    span: tuple[int, int]
    absolute: bool

    def fits(self, size: int) -> bool:
        start, end = self.span
        return bool(self.entries) and start == 0 and 0 <= size - end <= HARMLESS_SHORTFALL

    def repaired(self, size: int) -> list[Entry]:
        """The entries in order, moved and cut so that together they span the code."""
        result: list[Entry] = []
        for entry in self.entries:
            start = entry.start - self.span[0]
            if start < size and (not result or start >= result[-1].start + result[-1].size):
                result.append(entry._replace(start=start) if self.span[0] else entry)
        if result and result[-1].start + result[-1].size != size:
            result[-1] = result[-1]._replace(size=size - result[-1].start)
        return result


def rules_in(entries: list[Entry]) -> Rows:
    """The rules of a whole function, by offset in its code."""
    if len(entries) == 1 and entries[0].start == 0:
        return entries[0].rules
    return tuple(
        (entry.start + offset, rule)
        for entry in entries
        for offset, rule in entry.rules
        if offset < entry.size
    )


def read_tables(unwinding: Unwinding, load: Load) -> Tables:
    # Relative tables are the same wherever they sit, and JITs repeat them a great deal.
    tables = _read(unwinding.data, unwinding.header_size, padded(load.size), 0)
    if tables.absolute:
        return _read(unwinding.data, unwinding.header_size, padded(load.size), load.address)
    if tables.header_first and tables.span[0] == -len(tables.header):
        # The writer counted the header too, as is right for the order that it chose.
        return _read(unwinding.data, unwinding.header_size, padded(load.size) - tables.span[0], 0)
    return tables


@functools.lru_cache(maxsize=4096)
def _read(data: bytes, header_size: int, code_room: int, address: int) -> Tables:
    header_size = min(header_size, len(data))
    split = len(data) - header_size
    header_first = (
        0 < header_size < len(data)
        and data.startswith(_HEADER_VERSION)
        and data[4:8] != _CIE_ID
        and data[header_size + 4 : header_size + 8] == _CIE_ID
    )
    frame, header = data[:split], data[split:]
    if header_first:
        header, frame = data[:header_size], data[header_size:]
    entries, fault = [], None
    try:
        for fde in FrameSection(frame, address + code_room).fdes():
            start = (fde.start - address + 2**63) % 2**64 - 2**63
            rules = tuple([(at - fde.start, rule) for at, rule in cfi.rows(fde)])
            entries.append(Entry(start, fde.size, rules, fde))
    except FormatError as error:
        fault = str(error)
    entries.sort(key=lambda entry: entry.start)
    span = (entries[0].start, max(e.start + e.size for e in entries)) if entries else (0, 0)
    absolute = any(entry.fde.cie.pointer_encoding & _BASE != PCREL for entry in entries)
    return Tables(frame, header, header_first, tuple(entries), fault, span, absolute)
