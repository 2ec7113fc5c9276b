"""Perf's jitdump format: its layout and its records."""

import struct
from typing import Literal, NamedTuple

from truestack.formats.eh_frame import FrameSection

MAGIC = b"DTiJ"
VERSION = 1
# The one flag that is defined: times come from the processor's counter, not the monotonic clock.
FLAG_ARCH_TIMESTAMP = 1

LOAD, MOVE, DEBUG_INFO, CLOSE, UNWINDING_INFO = range(5)

FILE_HEADER = struct.Struct("<4sIIIIIQQ")
# Every record starts with its id, its length and a time.
PREFIX = struct.Struct("<IIQ")
LOAD_HEAD = struct.Struct("<IIQIIQQQQ")
MOVE_HEAD = struct.Struct("<IIQIIQQQQQ")
DEBUG_INFO_HEAD = struct.Struct("<IIQQQ")
UNWINDING_HEAD = struct.Struct("<IIQQQQ")
LINE_ROW = struct.Struct("<QII")

MAX_RECORD = 2**30
MAX_NAME = 2**20
MAX_PATH = 4096

_SAME_FILE = b"\xff"


class Header(NamedTuple):
    version: int
    size: int
    elf_machine: int
    pad: int
    pid: int
    time: int
    flags: int


class Load(NamedTuple):
    """New code. In every record `offset` and `length` say where it is in the file."""

    offset: int
    length: int
    time: int
    pid: int
    tid: int
    vma: int
    address: int
    size: int
    code_index: int
    name: str
    # Taken from the record's end, as perf does.
    code: bytes
    # Bytes of the record that are neither name nor code. If they follow the code, it is shifted.
    padding: bytes


class Move(NamedTuple):
    offset: int
    length: int
    time: int
    pid: int
    tid: int
    vma: int
    old_address: int
    new_address: int
    size: int
    code_index: int


class LineRow(NamedTuple):
    address: int
    line: int
    # V8 and truestack.emit put the column here.
    discriminator: int
    file: str


class DebugInfo(NamedTuple):
    """The line table of the next load."""

    offset: int
    length: int
    time: int
    address: int
    row_count: int
    data: bytes

    def rows(self) -> list[LineRow]:
        """The rows that are whole, which may be fewer than `row_count`."""
        data, at, file = self.data, 0, ""
        rows: list[LineRow] = []
        while len(rows) < self.row_count and (end := data.find(0, at + LINE_ROW.size)) >= 0:
            address, line, discriminator = LINE_ROW.unpack_from(data, at)
            if len(rows) + 1 < self.row_count:
                end = _end_of_file_name(data, end, address)
            name = data[at + LINE_ROW.size : end]
            if name != _SAME_FILE:
                file = name.decode(errors="replace")
            rows.append(LineRow(address, line, discriminator, file))
            at = end + 1
        return rows


def _end_of_file_name(data: bytes, nul: int, address: int) -> int:
    """Node 20 writes names with NULs in them. The true end is the NUL before a nearby address."""
    end = nul
    while end >= 0:
        if abs(int.from_bytes(data[end + 1 : end + 9], "little") - address) < MAX_RECORD:
            return end
        end = data.find(0, end + 1, nul + 256)
    return nul


class Unwinding(NamedTuple):
    """The tables of the next load: `data` is .eh_frame, then `header_size` bytes of header."""

    offset: int
    length: int
    time: int
    header_size: int
    mapped_size: int
    data: bytes

    def section(self, load: Load) -> FrameSection | None:
        """.eh_frame where perf puts it, or None if the record is only a dummy header."""
        size = len(self.data) - self.header_size
        if size <= 0:
            return None
        return FrameSection(self.data[:size], load.address + padded(load.size))


class Close(NamedTuple):
    offset: int
    length: int
    time: int


class Unknown(NamedTuple):
    offset: int
    length: int
    time: int
    id: int


Record = Load | Move | DebugInfo | Unwinding | Close | Unknown


class Damage(NamedTuple):
    """A stretch of the file that gave no record."""

    offset: int
    length: int
    kind: Literal["cut", "junk", "repeat"]

    @property
    def cause(self) -> str:
        return {
            "cut": "the file ends before this part is whole",
            "junk": "these bytes are not a record",
            "repeat": "earlier bytes are written again, as when a buffer is flushed after fork",
        }[self.kind]


def padded(size: int) -> int:
    """Perf puts the unwinding tables after the code, at the next multiple of 8."""
    return size + -size % 8
