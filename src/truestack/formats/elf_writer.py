"""Lays out small 64-bit little-endian ELF files."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

ET_EXEC, ET_DYN = 2, 3
PF_R, PF_RX = 4, 5
PROGBITS, SYMTAB, STRTAB, HASH, DYNAMIC, NOTE, NOBITS, DYNSYM = 1, 2, 3, 5, 6, 7, 8, 11
ALLOCATED, WRITABLE, EXECUTABLE = 2, 2 | 1, 2 | 4
GLOBAL_OBJECT, GLOBAL_FUNCTION = 0x11, 0x12

FILE_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
# Type, flags, file offset, address twice, size in the file and in memory, alignment.
SEGMENT = struct.Struct("<IIQQQQQQ")
# Name, binding and type, visibility, section, address, size.
SYMBOL = struct.Struct("<IBBHQQ")

_SECTION = struct.Struct("<IIQQQQIIQQ")
_IDENTITY = b"\x7fELF\2\1\1"
_ENTRY_SIZES = {SYMTAB: SYMBOL.size, DYNSYM: SYMBOL.size, HASH: 4, DYNAMIC: 16}


class Section(NamedTuple):
    name: str
    type: int
    data: bytes = b""
    flags: int = 0
    address: int = 0
    # The number of the section that this one refers to, counted from 1.
    link: int = 0
    # For a section whose bytes are not in `data`.
    size: int = 0


def layout(
    file_type: int, machine: int, sections: Sequence[Section], segments: Sequence[bytes] = ()
) -> list[tuple[int, bytes]]:
    """The parts of the file, in order, each with its offset. All between them is zero.

    In a file with segments, an allocated section lies at the offset that equals its address.
    """
    names = "\0".join(("", *(section.name for section in sections), ".shstrtab", "")).encode()
    sections = [*sections, Section(".shstrtab", STRTAB, names)]
    parts, headers = [], [bytes(_SECTION.size)]
    end, name_at = FILE_HEADER.size + len(segments) * SEGMENT.size, 1
    for name, kind, data, flags, address, link, size in sections:
        offset = address if segments and flags else end + -end % 8
        place = (address, offset, size or len(data))
        first_global = int(kind in (SYMTAB, DYNSYM))
        entry_size = _ENTRY_SIZES.get(kind, 0)
        headers.append(
            _SECTION.pack(name_at, kind, flags, *place, link, first_global, 1, entry_size)
        )
        parts.append((offset, data))
        end = offset + (0 if kind == NOBITS else size or len(data))
        name_at += len(name) + 1
    end += -end % 8
    offsets = (FILE_HEADER.size if segments else 0, end)
    counts = (SEGMENT.size, len(segments), _SECTION.size, len(headers), len(sections))
    head = FILE_HEADER.pack(
        _IDENTITY, file_type, machine, 1, 0, *offsets, 0, FILE_HEADER.size, *counts
    )
    return [(0, head + b"".join(segments)), *parts, (end, b"".join(headers))]
