"""The user's terminal, by a descriptor of our own: the standard ones may be the program's."""

import io
import os
import select
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


class Terminal(io.RawIOBase):
    """Writing never fails: a terminal that is closed has nobody to tell."""

    def __init__(self, standard_fd: int) -> None:
        self.device = os.fstat(standard_fd).st_rdev
        self._fd = os.dup(standard_fd)
        # The standard one may be for writing only, as after > /dev/tty.
        with suppress(OSError):
            os.tcgetpgrp(standard_fd)
            own = os.open("/dev/tty", os.O_RDWR)
            os.close(self._fd)
            self._fd = own

    def fileno(self) -> int:
        return self._fd

    def isatty(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def write(self, data: "ReadableBuffer") -> int:
        rest = memoryview(data)
        with suppress(OSError):
            while rest:
                select.select([], [self._fd], [])
                with suppress(BlockingIOError):
                    rest = rest[os.write(self._fd, rest) :]
        return memoryview(data).nbytes

    def close(self) -> None:
        if not self.closed:
            os.close(self._fd)
        super().close()


def find_terminal(standard_fds: Iterable[int]) -> Terminal | None:
    """The first of these that we may draw on."""
    if os.environ.get("TERM") != "dumb":
        for fd in standard_fds:
            if os.isatty(fd) and not is_in_background(fd):
                return Terminal(fd)
    return None


def is_in_background(fd: int) -> bool:
    try:
        return os.tcgetpgrp(fd) != os.getpgrp()
    except OSError:  # it is not our controlling terminal, so no job control applies
        return False
