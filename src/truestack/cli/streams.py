"""Standard streams that may be closed, full, broken or non-blocking, for every command."""

import errno
import io
import os
import select
import sys
from typing import TYPE_CHECKING, TextIO

from truestack.capture.descriptors import reserve_closed

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

_NAMES = ("standard input", "standard output", "standard error")
_STDIN, _STDOUT, _STDERR = range(3)


class _Stream(io.RawIOBase):
    """Standard output fails once and by name. Standard error never does: it has nobody to tell."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._has_failed = False
        self.name = _NAMES[fd]

    def fileno(self) -> int:
        return self._fd

    def isatty(self) -> bool:
        return os.isatty(self._fd)

    def readable(self) -> bool:
        return self._fd == _STDIN

    def writable(self) -> bool:
        return self._fd != _STDIN

    def readinto(self, _: "WriteableBuffer") -> int:
        """Only a closed standard input is one of these."""
        raise OSError(errno.EBADF, os.strerror(errno.EBADF), self.name)

    def write(self, data: "ReadableBuffer") -> int:
        while not self._has_failed:
            try:
                return os.write(self._fd, data)
            except BlockingIOError:  # Node sets this mode on a pipe, for all who share it
                select.select([], [self._fd], [])
            except OSError as error:
                self._has_failed = True
                if self._fd == _STDOUT:
                    raise OSError(error.errno, error.strerror, self.name) from None
        return memoryview(data).nbytes


def make_safe() -> None:
    if _STDIN in reserve_closed():
        sys.stdin = io.TextIOWrapper(io.BufferedReader(_Stream(_STDIN)))
    sys.stdout, sys.stderr = _writer(_STDOUT, sys.stdout), _writer(_STDERR, sys.stderr)


def _writer(fd: int, usual: TextIO | None) -> TextIO:
    return io.TextIOWrapper(
        io.BufferedWriter(_Stream(fd)),
        usual.encoding if usual else "utf-8",
        usual.errors if usual else "backslashreplace",
        line_buffering=fd == _STDERR or os.isatty(fd),
    )
