"""Finds the FDE that covers an address."""

from bisect import bisect_right
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from truestack.errors import FormatError
from truestack.formats.cfi_lookup import search
from truestack.formats.eh_frame import DATAREL, SDATA4, Fde, FrameSection, parse_header
from truestack.formats.elf import ElfFile

_ROW_BYTES = 8
_MOST_PARSED = 4096


class FdeIndex:
    def __init__(self, section: FrameSection, offset_for: Callable[[int], int | None]) -> None:
        """`offset_for` gives the place of the last FDE that starts at or before an address."""
        self._section, self._offset_for = section, offset_for
        self._parsed: dict[int, Fde] = {}

    @classmethod
    def by_scanning(cls, section: FrameSection) -> Self:
        """Keeps the FDEs that precede any damage."""
        entries = []
        with suppress(FormatError):
            for fde in section.fdes():
                if fde.size:
                    entries.append((fde.start, fde.offset))
        entries.sort()
        starts, offsets = [start for start, _ in entries], [None, *(at for _, at in entries)]
        return cls(section, lambda address: offsets[bisect_right(starts, address)])

    @classmethod
    def from_header(cls, elf: ElfFile) -> Self | None:
        """By .eh_frame_hdr. Uses segments alone, since a binary may have lost its sections."""
        if (segment := elf.eh_frame_hdr) is None:
            return None
        data, base = elf.data[segment.offset : segment.offset + segment.file_size], segment.address
        try:
            header = parse_header(data, base)
        except FormatError:
            return None
        start = header.eh_frame_address
        if start is None or not header.count or header.table_encoding != DATAREL | SDATA4:
            return None
        table, skew = data[header.table_offset :][: _ROW_BYTES * header.count], base - start

        def offset_for(address: int) -> int | None:
            found = search(table, address - base) if abs(address - base) < 1 << 63 else None
            return None if found is None else found + skew

        for load in elf.loads:
            if 0 <= (skipped := start - load.address) < load.file_size:
                entries = elf.data[load.offset + skipped : load.offset + load.file_size]
                return cls(FrameSection(entries, start), offset_for)
        return None

    def covering(self, address: int) -> Fde | None:
        """None also where the entry is damaged."""
        if (offset := self._offset_for(address)) is None:
            return None
        if (fde := self._parsed.get(offset)) is None:
            if len(self._parsed) == _MOST_PARSED:
                self._parsed.clear()
            try:
                fde = self._parsed[offset] = self._section.fde_at(offset)
            except FormatError:
                return None
        return fde if 0 <= address - fde.start < fde.size else None
