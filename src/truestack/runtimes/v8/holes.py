"""Frees the parts of a growing file that have been read and are needed no more."""

import ctypes
import os
from contextlib import suppress
from functools import cache
from typing import Any, BinaryIO

from truestack.model.events import Mapped
from truestack.runtimes.target import Target

# FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE, in Linux's include/uapi/linux/falloc.h.
_PUNCH_HOLE = 3
_EXTENT_BITS = 16
# Most programs' files end before this, and so stay whole for any other reader.
_KEPT_HEAD = 4 << 20


def is_in_recording_folder(target: Target, opened: Mapped) -> bool:
    """Only such a file is ours to change. A later recording may need any other."""
    return opened.path in getattr(target, "_side_files", ())


def punch_hole(descriptor: int, offset: int, size: int) -> None:
    """Does nothing on a file system that has no holes."""
    _fallocate()(descriptor, _PUNCH_HOLE, offset, size)


def free_range(file: BinaryIO, start: int, end: int) -> None:
    """For a file that is open only for reading. What lies in its head stays."""
    start = max(start, _KEPT_HEAD)
    if start < end and not file.closed:
        with suppress(OSError):
            writable = os.open(f"/proc/self/fd/{file.fileno()}", os.O_WRONLY)
            punch_hole(writable, start, end - start)
            os.close(writable)


class Extent:
    """An aligned part of a file, which becomes a hole when the last reference to it goes."""

    __slots__ = ("_file", "_number")

    def __init__(self, file: BinaryIO, number: int) -> None:
        self._file, self._number = file, number

    def __del__(self) -> None:
        free_range(self._file, self._number << _EXTENT_BITS, self._number + 1 << _EXTENT_BITS)


class Extents:
    """Hands out those of a file that is read from start to end."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        # The last so far, which the reader has not finished.
        self._number = 0
        self._last: tuple[Extent, ...] = (Extent(file, 0),)

    def holding(self, start: int, end: int) -> tuple[Extent, ...]:
        """What keeps a range in the file. Each range must lie after the one before it."""
        first, last = start >> _EXTENT_BITS, end - 1 >> _EXTENT_BITS
        if last <= self._number:
            return self._last
        new = (Extent(self._file, number) for number in range(self._number + 1, last + 1))
        held = (*self._last, *new)[max(first - self._number, 0) :]
        self._number, self._last = last, held[-1:]
        return held


@cache
def _fallocate() -> Any:
    function = ctypes.CDLL(None).fallocate
    function.argtypes = ctypes.c_int, ctypes.c_int, ctypes.c_int64, ctypes.c_int64
    return function
