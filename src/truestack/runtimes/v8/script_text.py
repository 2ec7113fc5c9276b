"""The text that V8 ran, addressed by V8's offsets."""

import re
from array import array
from bisect import bisect_right
from functools import cached_property

from truestack.formats.v8_scan import add_line_starts

_TWO_UNITS = re.compile("[\U00010000-\U0010ffff]")
_LINE_END = re.compile("\r\n?|[\n\u2028\u2029]")
# A script may have 100 MB, and is not to be copied whole.
_PIECE = 1 << 20


def as_units(text: str) -> str:
    def pair(wide: re.Match[str]) -> str:
        high, low = divmod(ord(wide[0]) - 0x10000, 0x400)
        return chr(0xD800 + high) + chr(0xDC00 + low)

    return text if text.isascii() else _TWO_UNITS.sub(pair, text)


class ScriptText:
    """`units` has one character for each UTF-16 unit. Lines and columns count from 1."""

    def __init__(self, units: str) -> None:
        self.units = units

    def place(self, offset: int) -> tuple[int, int] | None:
        if not 0 <= offset <= len(self.units):
            return None
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1

    def offset(self, line: int, column: int) -> int | None:
        if not 0 < line <= len(self._line_starts) or column < 1:
            return None
        offset = self._line_starts[line - 1] + column - 1
        return offset if self.place(offset) == (line, column) else None

    @cached_property
    def _line_starts(self) -> "array[int]":
        units, starts = self.units, array("q", [0])
        if "\r" in units or (not units.isascii() and ("\u2028" in units or "\u2029" in units)):
            starts.extend(end.end() for end in _LINE_END.finditer(units))
            return starts
        for at in range(0, len(units), _PIECE):
            found: list[int] = []
            # One byte for each unit, whatever it is.
            add_line_starts(units[at : at + _PIECE].encode("latin-1", "replace"), at, found)
            starts.fromlist(found)
        return starts
