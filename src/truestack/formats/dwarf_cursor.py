"""Reads DWARF's numbers and strings one after another. IndexError if the data ends first."""

from truestack.errors import FormatError
from truestack.formats.eh_frame import read_sleb, read_uleb

_VERSIONS = range(2, 5)
_64_BIT_UNIT = 0xFFFFFFFF


class Cursor:
    def __init__(self, data: bytes, at: int = 0) -> None:
        self.data, self.at = data, at

    def take(self, size: int) -> bytes:
        start, self.at = self.at, self.at + size
        if self.at > len(self.data):
            raise IndexError
        return self.data[start : self.at]

    def fixed(self, size: int, signed: bool = False) -> int:
        return int.from_bytes(self.take(size), "little", signed=signed)

    def uleb(self) -> int:
        value, self.at = read_uleb(self.data, self.at)
        return value

    def sleb(self) -> int:
        value, self.at = read_sleb(self.data, self.at)
        return value

    def string(self) -> str:
        end = self.data.find(b"\0", self.at)
        if end < 0:
            raise IndexError
        return self.take(end + 1 - self.at)[:-1].decode(errors="surrogateescape")

    def unit(self) -> tuple[int, int]:
        """Reads the start of a unit's header, and gives its version and its end."""
        length = self.fixed(4)
        end, version = self.at + length, self.fixed(2)
        if length == _64_BIT_UNIT or version not in _VERSIONS:
            raise FormatError("only 32-bit DWARF of versions 2 to 4 is supported")
        return version, end
