"""Cuts the data section of a perf.data into records, and unpacks the compressed ones."""

from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import numpy as np

from truestack.formats.input import check_expansion
from truestack.formats.perf_records import RECORD_HEADER
from truestack.formats.perf_scan import record_offsets
from truestack.formats.zstd import ZstdDecompressor, ZstdError

KERNEL_RECORDS = 0
_BLOCK_BYTES = 1 << 20
_HIGHEST_TYPE = 255
# Stack copies are padded to their full size, and the padding packs very well.
_MAX_EXPANSION = 5000
# With `-o - 2>&1`, perf's last words follow the last record.
_STATUS_TEXT = b"[ perf record:"


class UserRecord(IntEnum):
    """The record types that perf adds to the kernel's."""

    ATTR = 64
    EVENT_TYPE = 65
    TRACING_DATA = 66
    BUILD_ID = 67
    FINISHED_ROUND = 68
    AUXTRACE = 71
    EVENT_UPDATE = 78
    FEATURE = 80
    COMPRESSED = 81
    COMPRESSED2 = 83


# These are followed by a payload that their size leaves out. Here is where its length is.
_PAYLOAD_LENGTHS: dict[int, slice] = {
    UserRecord.TRACING_DATA: slice(8, 12),
    UserRecord.AUXTRACE: slice(8, 16),
}


class Piece(NamedTuple):
    """One of perf's own records with any payload, or a run of whole `KERNEL_RECORDS`."""

    kind: int
    data: memoryview


class _Splitter:
    """Takes bytes in any portions. Once `broken`, it has met something that is no record."""

    def __init__(self) -> None:
        self.pending = bytearray()
        self.broken = False
        self._wanted = 0

    def feed(self, chunk: bytes) -> Iterator[Piece]:
        if self.broken:
            return
        if len(self.pending) + len(chunk) < self._wanted:
            self.pending += chunk
            return
        rest = memoryview(b"".join((self.pending, chunk)) if self.pending else chunk)
        self._wanted = 0
        while not self.broken and (pieces := self._split(rest)):
            yield from pieces
            rest = rest[sum(len(piece.data) for piece in pieces) :]
        self.pending = bytearray(rest)

    def forget_pending(self) -> int:
        size, self.pending, self._wanted = len(self.pending), bytearray(), 0
        return size

    def _split(self, data: memoryview) -> list[Piece]:
        """The whole records at the start of `data`, as far as the first that has a payload."""
        if len(data) < RECORD_HEADER.size:
            return []
        kind, _, size = RECORD_HEADER.unpack_from(data)
        if not 0 < kind <= _HIGHEST_TYPE or size < RECORD_HEADER.size:
            self.broken = True
            return []
        offsets, end = record_offsets(data)
        kinds = np.ndarray(len(data) - 3, "<u4", data, strides=(1,))[offsets]
        pieces = []
        done = 0
        for index in np.flatnonzero((kinds >= UserRecord.ATTR) | (kinds == 0)).tolist():
            start = offsets[index]
            if start > done:
                pieces.append(Piece(KERNEL_RECORDS, data[done:start]))
            kind, _, size = RECORD_HEADER.unpack_from(data, start)
            if not 0 < kind <= _HIGHEST_TYPE:
                return pieces
            length = data[start : start + size][_PAYLOAD_LENGTHS.get(kind, slice(0))]
            payload = int.from_bytes(length, "little")
            done = start + size + payload
            if done > len(data):
                self._wanted = size + payload
                return pieces
            pieces.append(Piece(kind, data[start:done]))
            if payload:
                return pieces
        return [*pieces, Piece(KERNEL_RECORDS, data[done:end])] if end > done else pieces


class RecordStream:
    """The records between two offsets of a file. Reading sets `damage` if it has to stop early."""

    def __init__(self, path: Path, start: int, end: int) -> None:
        self.damage: str | None = None
        self._path, self._start, self._end = path, start, end

    def stored(self) -> Iterator[Piece]:
        """The records as they are in the file."""
        splitter = _Splitter()
        with self._path.open("rb", 0) as file:
            offset = file.seek(self._start)
            while not splitter.broken and (
                data := file.read(min(_BLOCK_BYTES, self._end - offset))
            ):
                offset += len(data)
                yield from splitter.feed(data)
                # Reading a cut record again costs less than joining it to the next block.
                if len(data) == _BLOCK_BYTES > 2 * len(splitter.pending) and not splitter.broken:
                    offset = file.seek(offset - splitter.forget_pending())
        if splitter.pending and not splitter.pending.startswith(_STATUS_TEXT):
            fault = "is damaged" if splitter.broken else "is cut short"
            self.damage = f"{fault} at byte {offset - len(splitter.pending)}"

    def unpacked(self) -> Iterator[Piece]:
        """All compressed records form one zstd stream, whose records may straddle them."""
        splitter = _Splitter()
        decompressor = ZstdDecompressor()
        unpacked_size = 0
        for piece in self.stored():
            if piece.kind == UserRecord.COMPRESSED:
                packed = bytes(piece.data[8:])
            elif piece.kind == UserRecord.COMPRESSED2:
                packed = bytes(piece.data[16:][: int.from_bytes(piece.data[8:16], "little")])
            else:
                yield piece
                continue
            while packed or not decompressor.needs_input:
                try:
                    data = decompressor.decompress(packed, _BLOCK_BYTES)
                except ZstdError:
                    self.damage = "holds damaged compressed records"
                    return
                packed = b""
                if decompressor.eof:
                    packed, decompressor = decompressor.unused_data, ZstdDecompressor()
                unpacked_size += len(data)
                check_expansion(unpacked_size, self._end - self._start, _MAX_EXPANSION)
                yield from splitter.feed(data)
        if splitter.pending and not self.damage:
            self.damage = "holds damaged compressed records"
