"""The text that V8 ran, addressed by V8's offsets."""

import re
from bisect import bisect_right
from functools import cached_property

import numpy as np

_TWO_UNITS = re.compile("[\U00010000-\U0010ffff]")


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
    def _line_starts(self) -> memoryview:
        units = self.units
        if units.isascii():
            codes = np.frombuffer(units.encode(), np.uint8)
            ends = codes == 0x0A
        else:
            codes = np.frombuffer(units.encode("utf-16-le", "surrogatepass"), np.uint16)
            ends = (codes == 0x0A) | (codes == 0x2028) | (codes == 0x2029)
        if "\r" in units:
            ends |= (codes == 0x0D) & np.append(codes[1:] != 0x0A, True)
        return np.append(0, np.flatnonzero(ends) + 1).data
