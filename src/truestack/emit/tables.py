"""Encodes one function's unwinding program as .eh_frame, for the place where that will sit.

The program holds no address and no size. Both are filled in here, from the code itself.
"""

import functools
import struct
from typing import NamedTuple

from truestack.formats.eh_frame import DATAREL, PCREL, SDATA4, UDATA4
from truestack.formats.jitdump import padded

_SDATA8 = 0x0C
_HEADER = struct.Struct("<4BiIii")
_HEADER_START = (1, PCREL | SDATA4, UDATA4, DATAREL | SDATA4)
# Length, distance back to the CIE, start, range, and the length of the augmentation data.
_NEAR_FDE = struct.Struct("<IIiIB")
_FAR_FDE = struct.Struct("<IIqQB")
_START_FIELD = 8
_TERMINATOR_SIZE = 4

HEADER_SIZE = _HEADER.size
# An empty table, which asks perf to follow frame pointers.
DUMMY_HEADER = _HEADER.pack(*_HEADER_START, 0, 0, 0, 0)


class Preamble(NamedTuple):
    """The contents of a CIE."""

    code_alignment: int
    data_alignment: int
    return_column: int
    instructions: bytes
    # Augmentation letters that have no operand, such as S for a signal frame.
    marks: str = ""


class Program(NamedTuple):
    """Finished call frame instructions."""

    architecture: str
    preamble: Preamble
    instructions: bytes


def uleb(value: int) -> bytes:
    if value < 0x80:
        return value.to_bytes()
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


def eh_frame(program: Program, code_size: int, distance: int, *, far: bool = False) -> bytes:
    """CIE, FDE and terminator, to sit `distance` bytes after the code's start.

    Only `far` tables can be more than 2 GiB away. Their length does not depend on the distance.
    """
    cie = _cie(program.preamble, far)
    head = _FAR_FDE if far else _NEAR_FDE
    length = head.size + len(program.instructions)
    padding = -length % 8
    start = -(distance + len(cie) + _START_FIELD)
    fields = head.pack(length + padding - 4, len(cie) + 4, start, code_size, 0)
    return cie + fields + program.instructions + bytes(padding + _TERMINATOR_SIZE)


def unwinding_data(program: Program, code_size: int, distance: int) -> bytes:
    """.eh_frame followed by .eh_frame_hdr: the order that perf reads, whatever its manual says."""
    frame = eh_frame(program, code_size, distance)
    size = len(frame)
    fde_offset = 4 + int.from_bytes(frame[:4], "little")
    header = _HEADER.pack(*_HEADER_START, -(size + 4), 1, -(distance + size), fde_offset - size)
    return frame + header


def unwinding_size(program: Program) -> int:
    fde_size = padded(_NEAR_FDE.size + len(program.instructions))
    return len(_cie(program.preamble, False)) + fde_size + _TERMINATOR_SIZE + HEADER_SIZE


@functools.lru_cache(maxsize=64)
def _cie(preamble: Preamble, far: bool) -> bytes:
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
