"""The descriptors that this process inherited, which are the program's and not ours.

This changes the whole process, which the command line may do and a library may not.
"""

import os
from contextlib import suppress
from pathlib import Path

from truestack.capture import procfs

_STANDARD = (0, 1, 2)
_STDERR = 2

_handed_over: list[int] = []


def reserve_closed() -> list[int]:
    """Keeps our files off those of 0, 1 and 2 that are closed, and returns them.

    What stands in for them can be neither read nor written, and an exec closes it again.
    """
    closed = [fd for fd in _STANDARD if _identity(fd) is None]
    for _ in closed:
        _placeholder()  # takes the lowest free number
    return closed


def hand_over(output: Path) -> None:
    """Has `let_go` close our copies of all that we inherited, but for stderr and the output."""
    needed = _identity(output)
    for fd in procfs.numbered("/proc/self/fd"):
        with suppress(OSError):
            if fd != _STDERR and os.get_inheritable(fd) and _identity(fd) != needed:
                _handed_over.append(fd)


def let_go() -> None:
    """Once the program has them: a pipe, socket or lock that it closes must really be closed."""
    with suppress(OSError):
        while _handed_over:
            placeholder = _placeholder()
            os.dup2(placeholder, _handed_over.pop(), inheritable=False)
            os.close(placeholder)


def _placeholder() -> int:
    return os.open("/", os.O_PATH | os.O_CLOEXEC)


def _identity(file: int | Path) -> tuple[int, int] | None:
    try:
        found = os.stat(file)
    except OSError:
        return None
    return found.st_dev, found.st_ino
