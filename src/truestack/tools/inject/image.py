"""One ELF file for many functions.

Its start, with the unwinding tables, is mapped once in unused addresses below the code, and each
function by itself where it ran. So tables need no room between functions. Every byte lies at the
file offset that equals its address, as perf assumes when it looks up lines.
"""

import hashlib
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from truestack.emit.eh_frame_writer import (
    HEADER_ENCODINGS,
    NEAR_FDE,
    START_FIELD,
    Preamble,
    cie_entry,
)
from truestack.formats import elf_writer as elf
from truestack.formats.atomic import replacing
from truestack.formats.elf import PT_GNU_EH_FRAME, PT_LOAD, PT_NOTE
from truestack.formats.elf_writer import Section
from truestack.tools.inject.debug_lines import FunctionLines, debug_sections
from truestack.tools.inject.frame_chooser import Frame
from truestack.tools.inject.grouping import PAGE
from truestack.tools.inject.sources import Placement
from truestack.tools.line_bias import LineTable

_NOTE_AT = elf.FILE_HEADER.size + 4 * elf.SEGMENT.size
# Elf64_Nhdr with its name and contents, and NT_GNU_BUILD_ID, in glibc's elf/elf.h.
_NOTE = struct.Struct("<III4s20s")
_BUILD_ID = 3
_HEADER_AT = _NOTE_AT + _NOTE.size + 4
# .eh_frame_hdr and a row of its table; `eh_frame_writer` names the source.
_HEADER = struct.Struct("<4siI")
_ROW = struct.Struct("<ii")
# Perf reads memory a word at a time and a header of its own, larger size.
_SPARE = 32
_TEXT_SECTION = 4


class Member(NamedTuple):
    placement: Placement
    frames: list[Frame]
    lines: LineTable | None


class Image:
    def __init__(self, machine: int, members: Sequence[Member], line_bias: int) -> None:
        """`members` are in order of address, and do not overlap."""
        self.members = members
        self.start, self.end = members[0].placement.address, members[-1].placement.end
        self._machine = machine
        self._line_bias = line_bias
        frames = [frame for member in members for frame in member.frames]
        self._cies: dict[Preamble, int] = {}
        self._cie_bytes = bytearray()
        for preamble in dict.fromkeys(frame.preamble for frame in frames):
            self._cies[preamble] = len(self._cie_bytes)
            self._cie_bytes += cie_entry(preamble, False)
        self._frame_at = _aligned(_HEADER_AT + _HEADER.size + _ROW.size * len(frames))
        fde_sizes = sum(_aligned(NEAR_FDE.size + len(frame.instructions)) for frame in frames)
        self.tables_size = self._frame_at + len(self._cie_bytes) + fde_sizes + _SPARE

    def write(self, folder: Path, pid: int, base: int) -> Path:
        """`base` is where the file's start will be mapped."""
        header, frame = self._tables(base)
        text_at, text_size = self.start - base, self.end - self.start
        code = [(m.placement.address - base, m.placement.function.code) for m in self.members]
        sections = [
            Section(".eh_frame_hdr", elf.PROGBITS, header, elf.ALLOCATED, _HEADER_AT),
            Section(".eh_frame", elf.PROGBITS, frame, elf.ALLOCATED, self._frame_at),
            Section(".text", elf.PROGBITS, b"", elf.EXECUTABLE, text_at, size=text_size),
            *self._symbol_sections(base),
            *debug_sections(self._lines(base)),
        ]
        contents = [*(section.data for section in sections), *(data for _, data in code)]
        build_id = hashlib.sha1(b"".join(contents), usedforsecurity=False).digest()
        note = _NOTE.pack(4, len(build_id), _BUILD_ID, b"GNU", build_id)
        sections.insert(0, Section(".note.gnu.build-id", elf.NOTE, note, elf.ALLOCATED, _NOTE_AT))
        segments = [
            _segment(PT_LOAD, elf.PF_R, 0, self.tables_size, PAGE),
            _segment(PT_LOAD, elf.PF_RX, text_at, text_size, PAGE),
            _segment(PT_NOTE, elf.PF_R, _NOTE_AT, len(note), 4),
            _segment(PT_GNU_EH_FRAME, elf.PF_R, _HEADER_AT, len(header), 4),
        ]
        # Named by content, so that the files of an earlier injection stay as they are.
        path = folder / f"jit-{pid}-{build_id.hex()[:12]}.so"
        with replacing(path) as scratch, scratch.open("wb") as file:
            end = 0
            for offset, data in elf.layout(elf.ET_DYN, self._machine, sections, segments) + code:
                if 0 <= offset - end < 4096:
                    file.write(bytes(offset - end))
                else:
                    file.seek(offset)
                end = offset + file.write(data)
        return path

    def _tables(self, base: int) -> tuple[bytes, bytes]:
        frame, rows = self._cie_bytes.copy(), []
        for placement, frames, _ in self.members:
            for start, size, preamble, instructions in frames:
                at, code_at = self._frame_at + len(frame), placement.address - base + start
                rows.append(_ROW.pack(code_at - _HEADER_AT, at - _HEADER_AT))
                length = _aligned(NEAR_FDE.size + len(instructions))
                to_cie = len(frame) + 4 - self._cies[preamble]
                head = NEAR_FDE.pack(length - 4, to_cie, code_at - (at + START_FIELD), size, 0)
                frame += (head + instructions).ljust(length, b"\0")
        header = _HEADER.pack(HEADER_ENCODINGS, self._frame_at - (_HEADER_AT + 4), len(rows))
        return header + b"".join(rows), bytes(frame) + bytes(4)

    def _symbol_sections(self, base: int) -> list[Section]:
        names, symbols = bytearray(1), [bytes(elf.SYMBOL.size)]
        for placement, _, _ in self.members:
            place = (_TEXT_SECTION, placement.address - base, placement.size)
            symbols.append(elf.SYMBOL.pack(len(names), elf.GLOBAL_FUNCTION, 0, *place))
            names += (placement.function.load.name or "[unnamed]").encode() + b"\0"
        return [
            Section(".strtab", elf.STRTAB, bytes(names)),
            Section(".symtab", elf.SYMTAB, b"".join(symbols), link=_TEXT_SECTION + 1),
        ]

    def _lines(self, base: int) -> list[FunctionLines]:
        return [
            FunctionLines(placement.address - base, placement.size, table, self._line_bias)
            for placement, _, table in self.members
            if table is not None
        ]


def _segment(kind: int, flags: int, at: int, size: int, alignment: int) -> bytes:
    return elf.SEGMENT.pack(kind, flags, at, at, at, size, size, alignment)


def _aligned(size: int) -> int:
    return size + -size % 8
