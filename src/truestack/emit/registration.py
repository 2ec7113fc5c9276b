"""The handle by which code is taken back from libgcc or gdb."""

from collections.abc import Callable
from typing import Self

from truestack.emit.lock import LOCK

# They read our memory until they are told not to, even if the caller drops the handle.
_open: set["Registration"] = set()


class Registration:
    """Close it before the code is freed or moved."""

    def __init__(self, undo: Callable[[], None], memory: object = None) -> None:
        self._undo = undo
        self._memory = memory
        _open.add(self)

    def close(self) -> None:
        with LOCK:
            if self in _open:
                self._undo()
                _open.remove(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
