"""The object files that a JIT lists for gdb, as agents/native/julia_start.c copies them."""

import os
import struct
from bisect import bisect_right
from contextlib import suppress
from functools import lru_cache
from typing import BinaryIO, NamedTuple

from truestack.errors import FormatError
from truestack.formats.dwarf_scopes import DebugInfo, Scope, read_debug_info
from truestack.formats.elf_object import PlacedObject

SUFFIX = ":gdb-objects"
_SIZE = struct.Struct("<Q")
_DAMAGE = (FormatError, LookupError, struct.error)


class InlinedCall(NamedTuple):
    """A function at an address, and where in it that is. The innermost has no `file`."""

    scope: Scope
    file: str | None
    line: int | None


class GdbObjects:
    """They stay in the file, and only those of sampled functions are parsed."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self._read_until = 0
        # The offset and size of an object, by the address of each of its functions.
        self._places: dict[int, tuple[int, int]] = {}
        self._debug_info = lru_cache(maxsize=64)(self._parse)

    def read(self) -> None:
        end = os.fstat(self.file.fileno()).st_size
        while (start := self._read_until + _SIZE.size) <= end:
            (size,) = _SIZE.unpack(self._bytes(self._read_until, _SIZE.size))
            if start + size > end:
                return
            self._read_until = start + size
            with suppress(*_DAMAGE):
                functions = PlacedObject(self._bytes(start, size)).functions()
                self._places.update((function.address, (start, size)) for function in functions)

    def instructions(self, function: int, size: int) -> bytes:
        """Before relocation, which changes no frame. Empty if unknown."""
        if function in self._places:
            with suppress(*_DAMAGE):
                elf = PlacedObject(self._bytes(*self._places[function]))
                for section in elf.sections:
                    if (
                        section.executable
                        and 0 <= (at := function - section.address) < section.size
                    ):
                        return bytes(elf.contents(section)[at : at + size])
        return b""

    def calls_at(self, function: int, address: int) -> list[InlinedCall]:
        """Innermost first, down to the function that starts at `function`. Empty if unknown."""
        if not (info := function in self._places and self._debug_info(*self._places[function])):
            return []
        around = [each for each in info.scopes if any(a <= address < b for a, b in each.ranges)]
        if not around:
            return []
        row = bisect_right(info.lines, address, key=lambda each: each[0])
        calls = [InlinedCall(around[-1], None, (row and info.lines[row - 1][1]) or None)]
        while (scope := calls[-1].scope).caller is not None:
            calls.append(InlinedCall(info.scopes[scope.caller], scope.call_file, scope.call_line))
        return calls

    def _parse(self, start: int, size: int) -> DebugInfo | None:
        with suppress(*_DAMAGE):
            return read_debug_info(PlacedObject(self._bytes(start, size)).relocated)
        return None

    def _bytes(self, start: int, size: int) -> bytes:
        """A fork may name inherited code after its parent's file has been closed."""
        return b"" if self.file.closed else os.pread(self.file.fileno(), size, start)
