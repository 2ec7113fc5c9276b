"""Keeps the text of V8's logs for as long as a row of a code table refers to it.

The newest text stays as it is. Older text is compressed and moved to a file without a name.
"""

import os
import sys
import tempfile
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple
from weakref import ref

from truestack.formats import v8_log
from truestack.runtimes.holes import punch_hole

_PLAIN_BYTES = 4 << 20
# The unit in which file systems free space. Less than half of that is not worth writing.
_DISK_BLOCK = 4096


class Block:
    """A piece of a log. Its text never changes, and its space is freed with it."""

    __slots__ = ("__weakref__", "_data", "_is_plain", "_spilled", "size")

    def __init__(self, text: bytes) -> None:
        self.size = len(text)
        self._data, self._is_plain = text, True
        self._spilled: _Spilled | None = None

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        # At the interpreter's exit, this module's names may be gone.
        if self._spilled is not None and not is_exiting():
            self._spilled.file.free(self._spilled.offset, self._spilled.size)

    def read(self) -> bytes:
        return self._data if self._is_plain else _recent_text(ref(self))

    def line(self, offset: int) -> bytes:
        text = self.read()
        return text[offset : text.index(b"\n", offset)]

    def put_away(self, file: "_SpillFile") -> None:
        from truestack.formats import zstd

        self._data, self._is_plain = zstd.compress(self._data, level=1), False
        if len(self._data) >= _DISK_BLOCK // 2 and (offset := file.add(self._data)) is not None:
            self._data, self._spilled = b"", _Spilled(file, offset, len(self._data))

    def unpack(self) -> bytes:
        from truestack.formats import zstd

        if self._is_plain:
            return self._data
        if (spilled := self._spilled) is None:
            return zstd.decompress(self._data)
        return zstd.decompress(os.pread(spilled.file.descriptor, spilled.size, spilled.offset))


class LongScript(NamedTuple):
    """A script-source line that was never in memory as a whole."""

    name: bytes
    pieces: list[Block]

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)


# Where a row of a code table has its line.
Source = Block | LongScript | v8_log.Record


class LogStore:
    """One serves all the isolates of a process."""

    def __init__(self) -> None:
        self._plain: deque[tuple[ref[Block], int]] = deque()
        self._plain_bytes = 0
        self._file = _SpillFile()

    def add(self, text: bytes) -> Block:
        block = Block(text)
        self._plain.append((ref(block), block.size))
        self._plain_bytes += block.size
        while self._plain_bytes > _PLAIN_BYTES:
            oldest, size = self._plain.popleft()
            self._plain_bytes -= size
            if (alive := oldest()) is not None:
                alive.put_away(self._file)
        return block


class _SpillFile:
    """Is made when first needed. Freed space becomes a hole, so only its length keeps growing."""

    def __init__(self) -> None:
        self.descriptor = -1
        self._end = 0

    def __del__(self, close: Callable[[int], None] = os.close) -> None:
        # In a garbage cycle this may come before its blocks' turn, and the number be reused.
        descriptor, self.descriptor = self.descriptor, -1
        if descriptor >= 0:
            close(descriptor)

    def add(self, data: bytes) -> int | None:
        """Its offset, or None if there is no room for it."""
        with suppress(OSError):
            if self.descriptor < 0:
                with tempfile.TemporaryFile() as file:
                    self.descriptor = os.dup(file.fileno())
            if os.pwrite(self.descriptor, data, offset := self._end) == len(data):
                self._end += _whole_blocks(len(data))
                return offset
        return None

    def free(self, offset: int, size: int) -> None:
        if self.descriptor >= 0:
            punch_hole(self.descriptor, offset, _whole_blocks(size))


class _Spilled(NamedTuple):
    file: _SpillFile
    offset: int
    size: int


def _whole_blocks(size: int) -> int:
    return -(-size // _DISK_BLOCK) * _DISK_BLOCK


@lru_cache(maxsize=32)
def _recent_text(block: "ref[Block]") -> bytes:
    """The cache must not keep a block alive."""
    alive = block()
    assert alive is not None
    return alive.unpack()
