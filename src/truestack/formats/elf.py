"""Reads 64-bit little-endian ELF files: segments, sections and build ids."""

import os
import stat
import struct
import zlib
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from truestack.errors import FormatError
from truestack.formats.mapped_file import Contents, contents_of

# As in glibc's elf/elf.h, which has the layouts below too.
PT_LOAD = 1
PT_NOTE = 4
PT_GNU_EH_FRAME = 0x6474E550
SHT_SYMTAB = 2
SHT_RELA = 4
SHT_NOTE = 7
SHT_NOBITS = 8
SHT_DYNSYM = 11
MAX_SECTION_BYTES = 4 << 30

_HEADER = struct.Struct("<16xHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQ8xQQQ")
_SECTION = struct.Struct("<IIQQQQII8xQ")
_COMPRESSION = struct.Struct("<I4xQ8x")
_NOTE = struct.Struct("<III")
_PF_X = 1
_SHF_EXECINSTR = 4
_SHF_COMPRESSED = 0x800
_ELFCOMPRESS_ZLIB = 1
_ELFCOMPRESS_ZSTD = 2
_NT_GNU_BUILD_ID = 3
# The true value did not fit the file header and is in the first section header.
_EXTENDED = 0xFFFF


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int
    alignment: int

    @property
    def executable(self) -> bool:
        return bool(self.flags & _PF_X)


class Section(NamedTuple):
    name: str
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    entry_size: int

    @property
    def executable(self) -> bool:
        return bool(self.flags & _SHF_EXECINSTR)


class ElfFile:
    """Addresses are the file's own, before the loader moves it. Damage raises FormatError."""

    def __init__(self, buffer: Contents, status: os.stat_result | None = None) -> None:
        self.data = memoryview(buffer).toreadonly()
        self._status = status
        if buffer[:4] != b"\x7fELF":
            raise FormatError("not an ELF file")
        if buffer[4:6] != b"\x02\x01":
            raise FormatError("only 64-bit little-endian ELF files are supported")
        header: tuple[int, ...] = _HEADER.unpack(self._slice(0, _HEADER.size))
        self.type, self.machine, _, self.entry, segment_table, self._section_table = header[:6]
        segment_size, segment_count, _, self._section_count, self._names_index = header[8:]
        if segment_count and segment_size != _SEGMENT.size:
            raise FormatError("the ELF file's program headers are damaged")
        table = self._slice(segment_table, segment_count * _SEGMENT.size)
        self.segments = [Segment(*fields) for fields in _SEGMENT.iter_unpack(table)]
        self.loads = [segment for segment in self.segments if segment.type == PT_LOAD]
        self.eh_frame_hdr = next((s for s in self.segments if s.type == PT_GNU_EH_FRAME), None)

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "ElfFile":
        """Maps a file, and keeps it readable even if it is then deleted. May raise OSError."""
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise FormatError("not an ELF file")
        with open(path, "rb") as file:
            return cls.from_descriptor(file.fileno())

    @classmethod
    def from_descriptor(cls, descriptor: int) -> "ElfFile":
        status = os.fstat(descriptor)
        if not status.st_size:
            raise FormatError("not an ELF file")
        return cls(contents_of(descriptor, status.st_size), status)

    @cached_property
    def identity(self) -> str | None:
        """Differs between any two files with other contents. None if this is not from a file."""
        if (status := self._status) is None:
            return None
        # A build id survives stripping and patching, and some builds have none.
        build = (self.build_id or b"")[:32].hex() or f"{status.st_ino}.{status.st_ctime_ns}"
        return f"{build}-{status.st_size}-{status.st_mtime_ns}"

    @cached_property
    def sections(self) -> list[Section]:
        """Empty if the headers are missing or damaged: a program runs without them."""
        if not self._section_table:
            return []
        try:
            first = _SECTION.unpack(self._slice(self._section_table, _SECTION.size))
            size = (self._section_count or first[5]) * _SECTION.size
            headers = list(_SECTION.iter_unpack(self._slice(self._section_table, size)))
            strings = headers[first[6] if self._names_index == _EXTENDED else self._names_index]
            names = self._slice(strings[4], strings[5])
        except (FormatError, IndexError):
            return []
        return [Section(string_at(names, header[0]), *header[1:]) for header in headers]

    @cached_property
    def _by_name(self) -> dict[str, Section]:
        return {s.name: s for s in reversed(self.sections) if s.type != SHT_NOBITS}

    def section(self, name: str) -> Section | None:
        """The section of that name, if its contents are in this file."""
        return self._by_name.get(name)

    def section_data(self, name: str) -> memoryview | bytes | None:
        if section := self.section(name):
            return self.contents(section)
        if name.startswith(".debug_") and (section := self.section(".z" + name[1:])):
            data = self.contents(section)
            return _decompress(_ELFCOMPRESS_ZLIB, data[12:], int.from_bytes(data[4:12], "big"))
        return None

    def contents(self, section: Section) -> memoryview | bytes:
        data = self._slice(section.offset, section.size)
        if not section.flags & _SHF_COMPRESSED:
            return data
        method, size = _COMPRESSION.unpack(self._slice(section.offset, _COMPRESSION.size))
        return _decompress(method, data[_COMPRESSION.size :], size)

    @cached_property
    def build_id(self) -> bytes | None:
        places = [(s.offset, s.size, 4) for s in self.sections if s.type == SHT_NOTE]
        places += [(s.offset, s.file_size, s.alignment) for s in self.segments if s.type == PT_NOTE]
        for offset, size, alignment in places:
            if found := find_build_id(self.data[offset : offset + size], alignment):
                return found
        return None

    def address_of(self, file_offset: int) -> int | None:
        for load in self.loads:
            if load.offset <= file_offset < load.offset + load.file_size:
                return load.address + file_offset - load.offset
        return None

    def read(self, address: int, size: int) -> bytes:
        """Up to `size` bytes: fewer where the segment ends, none outside the segments."""
        for load in self.loads:
            skipped = address - load.address
            if 0 <= skipped < load.file_size:
                start = load.offset + skipped
                return bytes(self.data[start : start + min(size, load.file_size - skipped)])
        return b""

    def _slice(self, offset: int, size: int) -> memoryview:
        if size and offset + size > len(self.data):
            raise FormatError("the ELF file is cut short or damaged")
        return self.data[offset : offset + size]


def string_at(table: memoryview | bytes, offset: int) -> str:
    """The NUL-terminated string at an offset of a string table."""
    size = 256
    while True:
        text, end, _ = bytes(table[offset : offset + size]).partition(b"\0")
        if end or len(text) < size:
            return text.decode(errors="replace")
        size *= 8


def find_build_id(notes: memoryview | bytes, alignment: int = 4) -> bytes | None:
    for owner, kind, content in _notes(notes, 8 if alignment == 8 else 4):
        if owner == b"GNU\0" and kind == _NT_GNU_BUILD_ID:
            return content
    return None


def _notes(data: memoryview | bytes, alignment: int) -> Iterator[tuple[bytes, int, bytes]]:
    offset = 0
    while offset + _NOTE.size <= len(data):
        owner_size, size, kind = _NOTE.unpack_from(data, offset)
        owner = offset + _NOTE.size
        content = (owner + owner_size + alignment - 1) & -alignment
        yield bytes(data[owner : owner + owner_size]), kind, bytes(data[content : content + size])
        offset = (content + size + alignment - 1) & -alignment


def _decompress(method: int, data: memoryview | bytes, size: int) -> bytes:
    from truestack.formats import zstd

    if size > MAX_SECTION_BYTES:
        raise FormatError(f"a compressed ELF section exceeds {MAX_SECTION_BYTES >> 30} GiB")
    if method not in (_ELFCOMPRESS_ZLIB, _ELFCOMPRESS_ZSTD):
        raise FormatError(f"an ELF section is compressed by unknown method {method}")
    decompressor = zlib.decompressobj() if method == _ELFCOMPRESS_ZLIB else zstd.ZstdDecompressor()
    try:
        return decompressor.decompress(data, size or 1)
    except (zlib.error, zstd.ZstdError) as error:
        raise FormatError(f"a compressed ELF section is damaged: {error}") from error
