"""Gives back the disk that our own side files take, behind their reader."""

import ctypes
import os
from contextlib import suppress
from functools import cache
from typing import Any, BinaryIO

# FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE, in Linux's include/uapi/linux/falloc.h.
_PUNCH_HOLE = 3
# Most programs' files end before this, and so stay whole for any other reader.
_KEPT_HEAD = 4 << 20
_STEP_BYTES = 1 << 20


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


class Reclaimer:
    """For a file that is read once, from start to end. Its size and offsets never change."""

    def __init__(self, file: BinaryIO, is_disposable: bool) -> None:
        """Ask `Target.is_disposable`. Any other file is left as it is."""
        self._file, self._is_disposable = file, is_disposable
        self._freed_until = 0

    def free_before(self, offset: int) -> None:
        end = offset - offset % _STEP_BYTES
        if self._is_disposable and end > self._freed_until:
            free_range(self._file, self._freed_until, end)
            self._freed_until = end


@cache
def _fallocate() -> Any:
    function = ctypes.CDLL(None).fallocate
    function.argtypes = ctypes.c_int, ctypes.c_int, ctypes.c_int64, ctypes.c_int64
    return function
