"""Encodes one function's unwinding program as .eh_frame, for the place where that will sit.

The program holds no address and no size. Both are filled in here, from the code itself.
The layouts are those of "Exception Frames" in the Linux Standard Base Core Specification.
"""

import functools
import struct
from typing import NamedTuple

from truestack.formats.eh_frame import DATAREL, PCREL, SDATA4, UDATA4

_SDATA8 = 0x0C
_HEADER = struct.Struct("<4siIii")
# The version, and the encodings of the pointer to .eh_frame, the count and the table.
HEADER_ENCODINGS = bytes((1, PCREL | SDATA4, UDATA4, DATAREL | SDATA4))
# Length, distance back to the CIE, start, range, and the length of the augmentation data.
NEAR_FDE = struct.Struct("<IIiIB")
_FAR_FDE = struct.Struct("<IIqQB")
START_FIELD = 8
_TERMINATOR_SIZE = 4

HEADER_SIZE = _HEADER.size
# An empty table, which asks perf to follow frame pointers.
DUMMY_HEADER = _HEADER.pack(HEADER_ENCODINGS, 0, 0, 0, 0)


class Preamble(NamedTuple):
    """The contents of a CIE."""

    code_alignment: int
    data_alignment: int
    return_column: int
    instructions: bytes
    # Augmentation letters that have no operand, such as S for a signal frame.
    marks: str = ""


class Program:
    """Finished call frame instructions. They never change, and fit code at any address."""

    __slots__ = ("_cie", "_tail", "architecture", "instructions", "preamble", "unwinding_size")

    def __init__(self, architecture: str, preamble: Preamble, instructions: bytes) -> None:
        self.architecture = architecture
        self.preamble = preamble
        self.instructions = instructions
        self._cie = cie_entry(preamble, False)
        self._tail = _tail(instructions, NEAR_FDE)
        self.unwinding_size = len(self._cie) + NEAR_FDE.size + len(self._tail) + HEADER_SIZE

    def unwinding_data(self, code_size: int, distance: int) -> bytes:
        """.eh_frame, to sit `distance` bytes after the code's start, and then .eh_frame_hdr.

        That is the order in which perf reads them, although its specification gives the other.
        """
        size = self.unwinding_size - HEADER_SIZE
        header = _HEADER.pack(
            HEADER_ENCODINGS, -size - 4, 1, -distance - size, len(self._cie) - size
        )
        return _eh_frame(self._cie, NEAR_FDE, self._tail, code_size, distance) + header

    def far_eh_frame(self, code_size: int, distance: int) -> bytes:
        """.eh_frame that may be over 2 GiB from the code. Its length is always the same."""
        cie, tail = cie_entry(self.preamble, True), _tail(self.instructions, _FAR_FDE)
        return _eh_frame(cie, _FAR_FDE, tail, code_size, distance)


def _tail(instructions: bytes, head: struct.Struct) -> bytes:
    """What follows an FDE's head: its instructions, padding to 8, and the section's terminator."""
    return instructions + bytes(-(head.size + len(instructions)) % 8 + _TERMINATOR_SIZE)


def _eh_frame(cie: bytes, head: struct.Struct, tail: bytes, code_size: int, distance: int) -> bytes:
    length, fde_at = head.size + len(tail) - _TERMINATOR_SIZE - 4, len(cie)
    start = -(distance + fde_at + START_FIELD)
    return cie + head.pack(length, fde_at + 4, start, code_size, 0) + tail


@functools.lru_cache(maxsize=1024)
def uleb(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])


def sleb(value: int) -> bytes:
    encoded = bytearray()
    while not -0x40 <= value < 0x40:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value & 0x7F])


@functools.lru_cache(maxsize=64)
def cie_entry(preamble: Preamble, far: bool) -> bytes:
    body = b"".join(
        (
            bytes(4),
            b"\1zR%s\0" % preamble.marks.encode(),
            uleb(preamble.code_alignment),
            sleb(preamble.data_alignment),
            bytes((preamble.return_column, 1, PCREL | (_SDATA8 if far else SDATA4))),
            preamble.instructions,
        )
    )
    body += bytes(-(4 + len(body)) % 8)
    return len(body).to_bytes(4, "little") + body
