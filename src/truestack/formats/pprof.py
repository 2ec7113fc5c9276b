"""Reads pprof's profile.proto, its samples a batch at a time, as far as the file is whole."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from truestack.errors import FormatError
from truestack.formats.mapped_file import Contents

# All but the samples is held in memory.
MAX_TABLE_BYTES = 1 << 30
MAX_SAMPLE_BYTES = 64 << 20

_VARINT, _FIXED_64, _DELIMITED, _FIXED_32 = 0, 1, 2, 5
_SAMPLE = 2
# The wire types of a Profile's fields, by number.
_WIRE_TYPES = {
    **dict.fromkeys((1, 2, 3, 4, 5, 6, 11), (_DELIMITED,)),
    **dict.fromkeys((7, 8, 9, 10, 12, 14, 15), (_VARINT,)),
    13: (_VARINT, _DELIMITED),
}
_BATCH_BYTES = 1 << 18
_FIELDS_EXAMINED = 32


def looks_like_pprof(head: bytes) -> bool:
    """The format has no magic, and writers put its fields in any order."""
    fields = list(islice(_fields(head), _FIELDS_EXAMINED))
    if not fields or any(wire not in _WIRE_TYPES.get(number, ()) for number, wire, _, _ in fields):
        return False
    # Text has no byte 8, with which sample types, locations and functions start.
    starts = (head[start + 2 : start + 3] for _, wire, start, _ in fields if wire == _DELIMITED)
    return b"\x08" in starts or (len(fields) == _FIELDS_EXAMINED and b"\x08" in head[:4096])


class PprofFile:
    """`tables` is the Profile message without its samples."""

    def __init__(self, data: Contents) -> None:
        self._data = data
        # Stretches that hold nothing but samples.
        self._batches: list[list[int]] = []
        tables = bytearray()
        end = 0
        for number, _, start, end in _fields(data):
            if number != _SAMPLE:
                if len(tables) + end - start > MAX_TABLE_BYTES:
                    raise FormatError(
                        f"its names and locations exceed the limit of {MAX_TABLE_BYTES >> 30} GiB"
                    )
                tables += data[start:end]
            elif end - start > MAX_SAMPLE_BYTES:
                raise FormatError(f"a sample exceeds the limit of {MAX_SAMPLE_BYTES >> 20} MiB")
            elif (last := self._batches[-1:]) and last[0][1] == start < last[0][0] + _BATCH_BYTES:
                last[0][1] = end
            else:
                self._batches.append([start, end])
        # A cut between two fields shows only in what is then missing.
        self.is_cut = end < len(data)
        self.tables = _parsed(bytes(tables))
        self._strings: list[str] = [
            each.decode(errors="replace") for each in self.tables.string_table
        ]

    def text(self, index: int) -> str | None:
        """None if the file has lost it."""
        if 0 <= index < len(self._strings):
            return self._strings[index]
        self.is_cut |= index != 0
        return None if index else ""

    def samples(self) -> Iterator[Any]:
        for start, end in self._batches:
            yield from _parsed(self._data[start:end]).sample


def _parsed(data: bytes) -> Any:
    # Every file is examined by this module, and most need no protobuf.
    from google.protobuf.message import DecodeError

    from truestack.formats.pprof_schema import new_profile

    message = new_profile()
    try:
        message.ParseFromString(data)
    except DecodeError:
        raise FormatError("it is a pprof profile whose protobuf is damaged") from None
    return message


def _fields(data: Contents) -> Iterator[tuple[int, int, int, int]]:
    """The number, wire type, start and end of each field, up to the first that is not whole."""
    end = 0
    with suppress(IndexError):
        while True:
            start = end
            tag, end = _varint(data, start)
            wire = tag & 7
            if wire in (_VARINT, _DELIMITED):
                size, end = _varint(data, end)
                end += size if wire == _DELIMITED else 0
            elif wire in (_FIXED_32, _FIXED_64):
                end += 4 if wire == _FIXED_32 else 8
            else:
                return
            if end > len(data) or not tag >> 3:
                return
            yield tag >> 3, wire, start, end


def _varint(data: Contents, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte, at = data[at], at + 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, at
    raise IndexError
