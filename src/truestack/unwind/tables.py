"""Finds the CFI row for an address. An FDE's program is run when it is first needed."""

from bisect import bisect_right
from collections.abc import Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Self

import numpy as np

from truestack.errors import FormatError
from truestack.formats import cfi
from truestack.formats.eh_frame import DATAREL, SDATA4, FrameSection, parse_header
from truestack.formats.elf import ElfFile
from truestack.model.rules import Rule

# Binaries have few distinct rules, and many rows.
_shared_rules: dict[Rule, Rule] = {}


class RuleTable:
    """`starts` are the sorted addresses of the FDEs, which sit at `offsets` in the section."""

    def __init__(
        self, section: FrameSection, starts: Sequence[int], offsets: Sequence[int]
    ) -> None:
        self._section, self._starts, self._offsets = section, starts, offsets
        self._compiled: dict[int, tuple[int, list[tuple[int, Rule]]]] = {}

    @classmethod
    def by_scanning(cls, section: FrameSection) -> Self:
        """Keeps the FDEs that precede any damage."""
        entries = []
        with suppress(FormatError):
            for fde in section.fdes():
                if fde.size:
                    entries.append((fde.start, fde.offset))
        entries.sort()
        return cls(section, [start for start, _ in entries], [offset for _, offset in entries])

    def rule_at(self, address: int) -> Rule | None:
        index = bisect_right(self._starts, address) - 1
        if index < 0:
            return None
        if index not in self._compiled:
            self._compiled[index] = self._compile(self._offsets[index])
        end, rows = self._compiled[index]
        row = bisect_right(rows, address, key=itemgetter(0)) - 1
        return rows[row][1] if row >= 0 and address < end else None

    def _compile(self, offset: int) -> tuple[int, list[tuple[int, Rule]]]:
        try:
            fde = self._section.fde_at(offset)
            rows = [(at, _shared_rules.setdefault(rule, rule)) for at, rule in cfi.rows(fde)]
        except FormatError:
            return 0, []
        return fde.start + fde.size, rows


def eh_frame_table(elf: ElfFile) -> RuleTable | None:
    with suppress(FormatError):
        if table := _from_header(elf):
            return table
    with suppress(FormatError):
        if section := elf.section(".eh_frame"):
            return RuleTable.by_scanning(FrameSection(elf.contents(section), section.address))
    return None


def debug_frame_table(elf: ElfFile) -> RuleTable | None:
    with suppress(FormatError):
        if data := elf.section_data(".debug_frame"):
            return RuleTable.by_scanning(FrameSection(data, 0, debug_frame=True))
    return None


def _from_header(elf: ElfFile) -> RuleTable | None:
    """Uses segments alone, since a binary may have lost its section headers."""
    if (segment := elf.eh_frame_hdr) is None:
        return None
    data = elf.data[segment.offset : segment.offset + segment.file_size]
    header = parse_header(data, segment.address)
    address = header.eh_frame_address
    if address is None or not header.count or header.table_encoding != DATAREL | SDATA4:
        return None
    for load in elf.loads:
        if 0 <= (skipped := address - load.address) < load.file_size:
            rows = np.frombuffer(data, "<i4", 2 * header.count, header.table_offset)
            rows = rows.astype(np.int64) + np.int64(segment.address % 2**63)
            entries = elf.data[load.offset + skipped : load.offset + load.file_size]
            starts, offsets = rows[::2].copy(), rows[1::2] - address % 2**63
            return RuleTable(FrameSection(entries, address), starts.data, offsets.data)
    return None
