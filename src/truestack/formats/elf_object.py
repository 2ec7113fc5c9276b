"""The symbols of an ELF file, and the sections of an object file that a JIT has placed."""

import re
import struct
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from truestack.errors import FormatError
from truestack.formats.elf import SHT_RELA, SHT_SYMTAB, ElfFile, Section, string_at

_SYMBOL = struct.Struct("<IBxHQQ")
_RELOCATION = struct.Struct("<QIIq")
_STT_FUNC = 2
_SHF_ALLOC = 2
# type -> (bytes, relative to its own place). The numbers of x86-64 and AArch64 do not overlap.
_RELOCATIONS = {
    1: (8, False),
    2: (4, True),
    10: (4, False),
    24: (8, True),
    257: (8, False),
    258: (4, False),
    260: (8, True),
    261: (4, True),
}


class PlacedFunction(NamedTuple):
    symbol: str
    address: int
    size: int


class PlacedObject(ElfFile):
    """A relocatable file whose section headers hold the addresses at which it was loaded."""

    def functions(self) -> Iterator[PlacedFunction]:
        names = self.contents(self.sections[_symbol_table(self).link])
        for name, info, section, value, size in self._symbols:
            if info & 0xF == _STT_FUNC and size and (base := self._base(section)):
                yield PlacedFunction(string_at(names, name), base + value, size)

    def relocated(self, name: str) -> bytes:
        """A section of unwinding or debug information. Empty if there is none."""
        section = self.section(name)
        if section is None:
            return b""
        data, index = bytearray(self.contents(section)), self.sections.index(section)
        for table in self.sections:
            if table.type != SHT_RELA or table.info != index:
                continue
            for offset, kind, symbol, addend in _RELOCATION.iter_unpack(self.contents(table)):
                # The other kinds locate variables.
                if kind in _RELOCATIONS:
                    size, relative = _RELOCATIONS[kind]
                    _, _, home, value, _ = self._symbols[symbol]
                    value += self._base(home) + addend - (section.address + offset) * relative
                    data[offset : offset + size] = (value % 256**size).to_bytes(size, "little")
        return bytes(data)

    @cached_property
    def _symbols(self) -> list[tuple[int, ...]]:
        return list(_SYMBOL.iter_unpack(self.contents(_symbol_table(self))))

    def _base(self, index: int) -> int:
        is_loaded = index < len(self.sections) and self.sections[index].flags & _SHF_ALLOC
        return self.sections[index].address if is_loaded else 0


def symbol_value(elf: ElfFile, name: str) -> int:
    """Finds one symbol, even a local one, without decoding a table of hundreds of thousands."""
    table = _symbol_table(elf)
    symbols = elf.contents(table)
    spelled = re.escape(name.encode()) + b"\0"
    for string in re.finditer(spelled, elf.contents(elf.sections[table.link])):
        for entry in re.finditer(re.escape(string.start().to_bytes(4, "little")), symbols):
            if entry.start() % _SYMBOL.size == 0:
                return int(_SYMBOL.unpack_from(symbols, entry.start())[3])
    raise FormatError(f"the ELF file has no symbol {name}")


def _symbol_table(elf: ElfFile) -> Section:
    for section in elf.sections:
        if section.type == SHT_SYMTAB:
            return section
    raise FormatError("the ELF file is stripped of its symbols")
