"""Follows the perf map that agents/native/python_trampolines.c writes."""

from collections.abc import Callable
from typing import BinaryIO

from truestack.formats.perf_map import PerfMapReader
from truestack.model.code import Code, CodeEvent, CodeLoaded
from truestack.runtimes.holes import Reclaimer
from truestack.runtimes.target import new_chunks

NAME = ":truestack-perf-map"


class AgentMap:
    """It uses no address twice, and no stub runs before its whole line is written."""

    def __init__(
        self, file: BinaryIO, make_code: Callable[[int, int, str], Code], is_disposable: bool
    ) -> None:
        self._file, self._make_code = file, make_code
        self._reader = PerfMapReader()
        self._reclaimer = Reclaimer(file, is_disposable)

    def read(self) -> list[CodeEvent]:
        self._reclaimer.free_before(self._file.tell())
        return [
            CodeLoaded(0, start, size, self._make_code(start, size, name), announced_late=True)
            for chunk in new_chunks(self._file)
            for start, size, name in self._reader.feed(chunk)
        ]

    def close(self) -> None:
        self._file.close()
