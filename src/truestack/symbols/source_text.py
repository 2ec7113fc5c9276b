"""Addresses JavaScript text as engines and source maps do: by line and UTF-16 column."""

import re
from bisect import bisect_left, bisect_right

import numpy as np

_LINE_END = re.compile(r"\r\n?|[\n\u2028\u2029]")
_TWO_UNITS = re.compile("[\U00010000-\U0010ffff]")


class SourceText:
    """Lines and columns count from 1; an index is Python's."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._line_starts = _line_starts(text)
        self._wide = [] if text.isascii() else [each.start() for each in _TWO_UNITS.finditer(text)]
        self._wide_units = [index + earlier for earlier, index in enumerate(self._wide)]

    def index(self, line: int, column: int) -> int:
        if not 1 <= line <= len(self._line_starts):
            return len(self.text)
        units = self._units(self._line_starts[line - 1]) + column - 1
        return min(units - bisect_left(self._wide_units, units), len(self.text))

    def has(self, line: int, column: int) -> bool:
        """The end of a line counts, with a unit to spare for compilers that count a BOM."""
        if not 1 <= line <= len(self._line_starts):
            return False
        end = self._line_starts[line] if line < len(self._line_starts) else len(self.text) + 1
        return 1 <= column <= self._units(end) - self._units(self._line_starts[line - 1]) + 1

    def place(self, index: int) -> tuple[int, int]:
        line = bisect_right(self._line_starts, index)
        return line, self._units(index) - self._units(self._line_starts[line - 1]) + 1

    def _units(self, index: int) -> int:
        return index + bisect_left(self._wide, index)


def _line_starts(text: str) -> list[int]:
    """The pattern takes a quarter of a second on a script the size of TypeScript's."""
    if not text.isascii() or "\r" in text:
        return [0, *(end.end() for end in _LINE_END.finditer(text))]
    newlines = np.flatnonzero(np.frombuffer(text.encode(), np.uint8) == ord("\n"))
    return [0, *(newlines + 1).tolist()]
