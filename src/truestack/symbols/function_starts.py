"""Finds where a function without a symbol starts, so that its samples stay together."""

from bisect import bisect_right
from contextlib import suppress

from truestack.errors import FormatError
from truestack.formats.eh_frame import DATAREL, SDATA4, FrameSection, parse_header
from truestack.formats.elf import ElfFile


class FunctionStarts:
    """Even a stripped binary has an FDE for each function, and a sorted table of them."""

    def __init__(self, elf: ElfFile) -> None:
        self._frames: FrameSection | None = None
        segment, section = elf.eh_frame_hdr, elf.section(".eh_frame")
        if segment is None or section is None:
            return
        with suppress(FormatError):
            data = elf.data[segment.offset : segment.offset + segment.file_size]
            header = parse_header(data, segment.address)
            if header.count and header.table_encoding == DATAREL | SDATA4:
                table = data[header.table_offset :][: 8 * header.count].cast("i")
                self._starts, self._entries = table[::2], table[1::2]
                self._base, self._skew = segment.address, segment.address - section.address
                self._frames = FrameSection(elf.contents(section), section.address)

    def start_of(self, address: int) -> int:
        """The address itself where no FDE covers it."""
        if self._frames and (row := bisect_right(self._starts, address - self._base)):
            with suppress(FormatError):
                fde = self._frames.fde_at(self._entries[row - 1] + self._skew)
                if 0 <= address - fde.start < fde.size:
                    return fde.start
        return address
