"""Follows any number of side files with a few descriptors."""

import io
import os
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, cast

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_DESCRIPTORS = 8


class FilePool:
    """Only the files used last are really open. What `fileno` gives is for use at once."""

    def __init__(self) -> None:
        # The one used longest ago comes first.
        self._descriptors: dict[object, int] = {}

    def open(self, path: Path) -> BinaryIO:
        return cast(BinaryIO, _PooledFile(self, path))

    def descriptor(self, user: object, path: Path) -> int:
        if user in self._descriptors:
            descriptor = self._descriptors.pop(user)
        else:
            if len(self._descriptors) == _DESCRIPTORS:
                self.release(next(iter(self._descriptors)))
            descriptor = os.open(path, os.O_RDONLY)
        self._descriptors[user] = descriptor
        return descriptor

    def release(self, user: object) -> None:
        if user in self._descriptors:
            os.close(self._descriptors.pop(user))


class _PooledFile(io.RawIOBase):
    def __init__(self, pool: FilePool, path: Path) -> None:
        self.name = path
        self._pool = pool
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._pool.descriptor(self, self.name)

    def readinto(self, buffer: "WriteableBuffer") -> int:
        size = os.preadv(self.fileno(), [buffer], self._position)
        self._position += size
        return size

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence != os.SEEK_SET:
            offset += self._position if whence == os.SEEK_CUR else self.name.stat().st_size
        self._position = offset
        return offset

    def close(self) -> None:
        self._pool.release(self)
        super().close()
