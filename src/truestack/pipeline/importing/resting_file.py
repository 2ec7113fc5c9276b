"""A side file that gives its descriptor back, so that any number of them can be followed."""

import io
import os
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, cast

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


def open_resting(path: Path) -> BinaryIO:
    """Nothing is opened before the first read, and nothing is open after one that finds the end."""
    return cast(BinaryIO, _RestingFile(path))


class _RestingFile(io.RawIOBase):
    def __init__(self, path: Path) -> None:
        self.name = path
        self._descriptor: int | None = None
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def fileno(self) -> int:
        if self._descriptor is None:
            self._descriptor = os.open(self.name, os.O_RDONLY | os.O_CLOEXEC)
        return self._descriptor

    def readinto(self, buffer: "WriteableBuffer") -> int:
        size = os.preadv(self.fileno(), [buffer], self._position)
        self._position += size
        if not size:
            self._rest()
        return size

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence != os.SEEK_SET:
            offset += self._position if whence == os.SEEK_CUR else self.name.stat().st_size
        self._position = offset
        return offset

    def close(self) -> None:
        self._rest()
        super().close()

    def _rest(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
