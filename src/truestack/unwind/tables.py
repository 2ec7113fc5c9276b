"""Finds the CFI row for an address. An FDE's program is run when it is first needed."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Self

import numpy as np
from msgspec import msgpack

from truestack.arch import Architecture
from truestack.cache.memo import Memo
from truestack.errors import FormatError
from truestack.formats import cfi
from truestack.formats.eh_frame import DATAREL, SDATA4, FrameSection, parse_header
from truestack.formats.elf import ElfFile
from truestack.model.rules import Rule, Saved, Where

# An FDE's end, and each rule with the address from which it holds.
_Rows = tuple[int, list[int], list[bytes]]

# Binaries have few distinct rules, and many rows.
_pack = cache(msgpack.encode)
_unpack: Callable[[bytes], Rule] = cache(msgpack.Decoder(Rule).decode)


class RuleTable:
    """`starts` are the sorted addresses of the FDEs, which sit at `offsets` in the section.

    With a `name`, the rules that were compiled are kept for later runs.
    """

    def __init__(
        self,
        arch: Architecture,
        section: FrameSection,
        starts: Sequence[int],
        offsets: Sequence[int],
        name: str | None = None,
    ) -> None:
        self._arch = arch
        self._section, self._starts, self._offsets = section, starts, offsets
        self._compiled: Memo[_Rows] = Memo(name, _Rows)

    @classmethod
    def by_scanning(cls, arch: Architecture, section: FrameSection) -> Self:
        """Keeps the FDEs that precede any damage."""
        entries = []
        with suppress(FormatError):
            for fde in section.fdes():
                if fde.size:
                    entries.append((fde.start, fde.offset))
        entries.sort()
        return cls(
            arch, section, [start for start, _ in entries], [offset for _, offset in entries]
        )

    def rule_at(self, address: int) -> Rule | None:
        index = bisect_right(self._starts, address) - 1
        if index < 0:
            return None
        end, addresses, rules = self._compiled.recall(index, self._compile, self._offsets[index])
        row = bisect_right(addresses, address) - 1
        return _unpack(rules[row]) if row >= 0 and address < end else None

    def _compile(self, offset: int) -> _Rows:
        try:
            fde = self._section.fde_at(offset)
            rows = cfi.rows(fde)
            if (column := fde.cie.return_column) != self._arch.return_column:
                rows = [(at, _returning_by(column, rule, self._arch)) for at, rule in rows]
            return fde.start + fde.size, [at for at, _ in rows], [_pack(rule) for _, rule in rows]
        except (FormatError, OverflowError):
            return 0, [], []


def _returning_by(column: int, rule: Rule, arch: Architecture) -> Rule:
    """Copies the rule of a CIE's own return column to the usual one, where the walk looks."""
    if rule.signal_frame and column == arch.pc:
        return rule
    saved = {each.register: each for each in rule.saved}
    link = saved.get(column, Saved(column, Where.IN_REGISTER, column))
    saved[arch.return_column] = link._replace(register=arch.return_column)
    return rule._replace(saved=tuple(sorted(saved.values())))


def eh_frame_table(arch: Architecture, elf: ElfFile) -> RuleTable | None:
    with suppress(FormatError):
        if table := _from_header(arch, elf):
            return table
    with suppress(FormatError):
        if section := elf.section(".eh_frame"):
            return RuleTable.by_scanning(arch, FrameSection(elf.contents(section), section.address))
    return None


def debug_frame_table(arch: Architecture, elf: ElfFile) -> RuleTable | None:
    with suppress(FormatError):
        if data := elf.section_data(".debug_frame"):
            return RuleTable.by_scanning(arch, FrameSection(data, 0, debug_frame=True))
    return None


def _from_header(arch: Architecture, elf: ElfFile) -> RuleTable | None:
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
            name = elf.identity and f"{elf.identity}.rules"
            return RuleTable(arch, FrameSection(entries, address), starts.data, offsets.data, name)
    return None
