"""Tells cheaply which addresses have DWARF.

A release build such as Node's has it for a few library functions, which are not worth an index.
"""

import struct
from bisect import bisect_right
from itertools import accumulate

from truestack.errors import FormatError
from truestack.formats.elf import ElfFile

# With more DWARF than this share of the file, most code has it and the index is needed anyway.
_SPARSE_SHARE = 0.05
# Length, version, offset of the unit, sizes of address and segment, and padding.
_SET_HEADER = struct.Struct("<I2xI6x")
_RANGE = struct.Struct("<QQ")


class DwarfCoverage:
    def __init__(self, elf: ElfFile) -> None:
        try:
            ranges = _ranges(elf)
        except (FormatError, struct.error):
            ranges = None
        ranges = [(0, 2**64)] if ranges is None else sorted(ranges)
        self._starts = [start for start, _ in ranges]
        self._reach = list(accumulate((start + size for start, size in ranges), max))

    def covers(self, address: int) -> bool:
        index = bisect_right(self._starts, address)
        return index > 0 and address < self._reach[index - 1]


def _ranges(elf: ElfFile) -> list[tuple[int, int]] | None:
    """None unless .debug_aranges lists every unit, which Clang and rustc do not ensure."""
    info, table = elf.section(".debug_info"), elf.section_data(".debug_aranges")
    if info is None or table is None or info.size > _SPARSE_SHARE * len(elf.data):
        return None
    ranges: list[tuple[int, int]] = []
    listed = set()
    offset = 0
    while offset < len(table):
        length, unit = _SET_HEADER.unpack_from(table, offset)
        ranges += _RANGE.iter_unpack(table[offset + _SET_HEADER.size : offset + 4 + length])
        listed.add(unit)
        offset += 4 + length
    units = elf.contents(info)
    offset = 0
    while offset in listed:
        offset += 4 + struct.unpack_from("<I", units, offset)[0]
    return ranges if offset == len(units) else None
