"""All that we do to llvmlite and Numba in one process."""

import importlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from truestack.emit.llvm import numba_cache
from truestack.emit.llvm.announcer import Announcer
from truestack.emit.llvm.numba_lines import LineEmitter
from truestack.emit.writer import JitDump
from truestack.errors import OutputError

# Kept on llvmlite, since the start-up hook and the program may each have a copy of truestack.
_SESSION = "_truestack_session"


class Session:
    def __init__(self, open_dump: Callable[..., JitDump], tell: Callable[[str], None]) -> None:
        """`tell` hears each warning, as does the dump."""
        self._open_dump, self._tell = open_dump, tell
        self._warned: set[str] = set()
        self._follows_numba = False
        self.announcer = Announcer(open_dump, self._warn)

    @staticmethod
    def current() -> Any:
        return getattr(importlib.import_module("llvmlite"), _SESSION, None)

    def start(self) -> None:
        setattr(importlib.import_module("llvmlite"), _SESSION, self)
        self.announcer.start()

    def follow_numba(self) -> None:
        if self._follows_numba:
            return
        self._follows_numba = True
        lines = LineEmitter(self._warn)
        with lines.patcher.guard():
            # Its methods hold on to llvmlite's as they were when Numba was imported.
            self.announcer.follow(importlib.import_module("numba.core.codegen").JitEngine)
        lines.start()
        if not lines.patcher.failed:
            numba_cache.require_lines(self._warn)

    def _warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            with suppress(OutputError):
                self._open_dump().warn(text)
            self._tell(text)
