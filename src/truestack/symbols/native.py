"""Names the addresses of one binary. Each source of names is opened when it is first needed."""

import os
import re
import zlib
from bisect import bisect_right
from functools import cached_property
from typing import TYPE_CHECKING

from truestack.errors import FormatError
from truestack.formats.elf import ElfFile
from truestack.model.frames import UNKNOWN, Frame, Function, Kind, Owner
from truestack.symbols import haste, plt
from truestack.symbols.debug_files import dwarf_size, find_debug_file, mini_debug_info
from truestack.symbols.demangle import demangle
from truestack.symbols.dwarf_coverage import DwarfCoverage
from truestack.symbols.function_starts import FunctionStarts
from truestack.symbols.symbol_table import Symbol, SymbolTable, symbol_tables

if TYPE_CHECKING:
    from truestack.symbols.dwarf import DwarfLines, Location

__all__ = ["NativeSymbols", "Symbol", "unknown_frame"]

# Indexing more than this would take minutes and gigabytes, so symbols must do.
MAX_DWARF_BYTES = 512 << 20

# What optimizers append to the names of the copies and parts that they make of a function.
_CLONE_SUFFIX = re.compile(
    r"(?:\.(?:cold|localalias|(?:constprop|isra|part|cold|lto_priv|llvm|__uniq|localalias)\.\d+))+$"
)


def unknown_frame(path: str, offset: int) -> Frame:
    """The frame for a place in a binary that nothing names."""
    name = f"[unknown {os.path.basename(path).strip('[]')}+{offset:#x}]"
    return Frame(Function(name, Kind.NATIVE, Owner.NATIVE, path, module=path))


class NativeSymbols:
    """`path` is the binary's as its process sees it, and `root` where we see that process's `/`."""

    def __init__(self, elf: ElfFile, path: str, root: str = "/") -> None:
        # A lookup went without lines, as when the disk had no room for building the index.
        self.has_unread_dwarf = False
        self._elf = elf
        self._path = path
        self._names: dict[str, str] = {}
        # At once, because `root` goes away with its process.
        self.debug_elf = find_debug_file(elf, path, root)
        self._dwarf_elf = self.debug_elf if self.debug_elf and dwarf_size(self.debug_elf) else elf

    @property
    def identity(self) -> str | None:
        """Stands for all that the frames depend on."""
        if self._elf.identity is None:
            return None
        others = f"{self._path} {self.debug_elf and self.debug_elf.identity}"
        return f"{self._elf.identity}-{zlib.crc32(os.fsencode(others)):08x}"

    def symbol(self, address: int) -> Symbol | None:
        """The function that covers an ELF address, with its name as a frame shows it."""
        if found := self._linker_symbol(address):
            return Symbol(self._name(found.name), found.start, found.size)
        if stub := self._stub(address):
            return stub._replace(name=self._name(stub.name) + "@plt")
        return None

    def place(self, address: int) -> int:
        """A number that addresses share only if they have the same frames."""
        if not (self._coverage and self._coverage.covers(address)):
            for number, table in enumerate(self._tables):
                if (row := table.row_at(address)) is not None:
                    return ~(row * len(self._tables) + number)
        return address

    def frames(self, address: int) -> list[Frame]:
        """The frames at an ELF address, innermost first. Pass a return address less one."""
        symbol = self.symbol(address)
        locations = self._locations(address)
        if not any(location.line for location in locations):
            if symbol is None:
                return [unknown_frame(self._path, self._function_starts.start_of(address))]
            return [self._frame(symbol.name, self._file_of(symbol))]
        *inlined, outer = locations
        name = symbol.name if symbol else self._name(outer.symbol)
        return [
            *(self._frame(self._name(each.symbol), each.file, each.line, True) for each in inlined),
            self._frame(name, outer.file, outer.line),
        ]

    def forget(self) -> None:
        """Frees the names that lookups have left."""
        self._names = {}
        for table in self._tables:
            table.forget()

    def _frame(
        self, name: str, file: str | None, line: int | None = None, inlined: bool = False
    ) -> Frame:
        function = Function(name, Kind.NATIVE, Owner.NATIVE, file or self._path, module=self._path)
        return Frame(function, line, inlined=inlined)

    def _locations(self, address: int) -> "list[Location]":
        is_covered = self._coverage and self._coverage.covers(address)
        if not is_covered:
            return []
        if haste.skips_dwarf(self._path, len(self._elf.data), dwarf_size(self._dwarf_elf)):
            self.has_unread_dwarf = True
            return []
        self.has_unread_dwarf = not self._lines.is_readable
        return self._lines.locations(address)

    def _file_of(self, symbol: Symbol) -> str | None:
        """Keeps instructions that have no line in one function with those that have."""
        locations = self._locations(symbol.start)
        return locations[-1].file if locations else None

    def _name(self, symbol: str) -> str:
        if symbol not in self._names:
            # In Go, main.cold is a function of its own.
            bare = symbol if self._elf.section(".gopclntab") else _CLONE_SUFFIX.sub("", symbol)
            self._names[symbol] = UNKNOWN if bare in ("", "?") else demangle(bare)
        return self._names[symbol]

    def _linker_symbol(self, address: int) -> Symbol | None:
        for table in self._tables:
            if found := table.find(address):
                return found
        return None

    def _stub(self, address: int) -> Symbol | None:
        sections = filter(None, map(self._elf.section, plt.SECTIONS))
        if not any(0 <= address - section.address < section.size for section in sections):
            return None
        index = bisect_right(self._stubs, address, key=lambda stub: stub.start) - 1
        stub = self._stubs[index] if index >= 0 else None
        return stub if stub and address < stub.start + stub.size else None

    @cached_property
    def _tables(self) -> list[SymbolTable]:
        files = (self.debug_elf, self._elf, mini_debug_info(self._elf))
        return [table for elf in files if elf for table in symbol_tables(elf)]

    @cached_property
    def _function_starts(self) -> FunctionStarts:
        return FunctionStarts(self._elf)

    @cached_property
    def _stubs(self) -> list[Symbol]:
        def name_at(address: int) -> str | None:
            found = self._linker_symbol(address)
            return found.name if found else None

        try:
            return plt.plt_stubs(self._elf, name_at)
        except FormatError:
            return []

    @cached_property
    def _coverage(self) -> DwarfCoverage | None:
        is_usable = 0 < dwarf_size(self._dwarf_elf) <= MAX_DWARF_BYTES
        return DwarfCoverage(self._dwarf_elf) if is_usable else None

    @cached_property
    def _lines(self) -> "DwarfLines":
        from truestack.symbols.dwarf import DwarfLines

        return DwarfLines(self._dwarf_elf)
