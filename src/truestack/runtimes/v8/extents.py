"""Frees the parts of V8's jitdump that no code refers to any more."""

from typing import BinaryIO

from truestack.runtimes.holes import free_range

_EXTENT_BITS = 16


class Extent:
    """An aligned part of a file, which becomes a hole when the last reference to it goes."""

    __slots__ = ("_file", "_number")

    def __init__(self, file: BinaryIO, number: int) -> None:
        self._file, self._number = file, number

    def __del__(self) -> None:
        if not self._file.closed:
            start = self._number << _EXTENT_BITS
            free_range(self._file, start, start + (1 << _EXTENT_BITS))


class Extents:
    """Hands out those of a file that is read from start to end."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        # The last so far, which the reader has not finished.
        self._number = 0
        self._last: tuple[Extent, ...] = (Extent(file, 0),)

    def holding(self, start: int, end: int) -> tuple[Extent, ...]:
        """What keeps a range in the file. Each range must lie after the one before it."""
        first, last = start >> _EXTENT_BITS, end - 1 >> _EXTENT_BITS
        if last <= self._number:
            return self._last
        new = (Extent(self._file, number) for number in range(self._number + 1, last + 1))
        held = (*self._last, *new)[max(first - self._number, 0) :]
        self._number, self._last = last, held[-1:]
        return held
