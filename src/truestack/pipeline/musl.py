"""musl's library, which is built without CFI and installed without its inner functions' symbols."""

import re
from collections.abc import Iterator

import numpy as np

from truestack.arch import AARCH64, X86_64, Architecture
from truestack.errors import FormatError
from truestack.formats.elf import ElfFile, Section
from truestack.symbols.native import NativeSymbols
from truestack.unwind.function_finder import FoundFunction, FunctionFinder

# How it introduces itself when it is run. It is under a megabyte.
_BANNER, _LARGEST = re.compile(rb"musl libc \("), 8 << 20
_HOLDING_POINTERS = (".rela.dyn", ".data.rel.ro", ".data", ".got")
# Where __clone calls a new thread's function, in src/thread/*/clone.s, and the size up to its exit.
_FIRST_OF_A_THREAD = {X86_64: ("31ed5f41ffd1", 14), AARCH64: ("e103c1a820003fd6", 16)}
_SYMBOL = np.dtype([("name", "u4"), ("info", "u1"), ("", "V3"), ("value", "u8"), ("size", "u8")])
_STT_FUNC = 2


class Musl:
    def __init__(
        self, arch: Architecture, elf: ElfFile, text: Section, symbols: NativeSymbols
    ) -> None:
        code, table = bytes(elf.contents(text)), _array(elf, ".dynsym", _SYMBOL)
        exported = table["value"][table["info"] & 15 == _STT_FUNC].tolist()
        self._finder = FunctionFinder(arch, code, text.address, exported, _pointers(elf))
        self._names: dict[int, str] = {}
        pattern, size = _FIRST_OF_A_THREAD[arch]
        self.thread_root = range(0)
        if (offset := code.find(bytes.fromhex(pattern))) >= 0:
            self.thread_root = range(text.address + offset, text.address + offset + size)
            if clone := self._finder.at(self.thread_root.start):
                self._names[clone.start] = "__clone"
        for site, address in self._finder.taken:
            if (taker := symbols.symbol(site)) and taker.name == "__libc_start_main":
                self._names[address] = "libc_start_main_stage2"

    def function(self, address: int) -> FoundFunction | None:
        return self._finder.at(address)

    def name(self, function: FoundFunction) -> str | None:
        """Only those at the roots of stacks are known."""
        return self._names.get(function.start)


def recognise_musl(arch: Architecture, elf: ElfFile, symbols: NativeSymbols) -> Musl | None:
    try:
        if len(elf.data) < _LARGEST and (text := elf.section(".text")):
            is_musl = _BANNER.search(elf.section_data(".rodata") or b"")
            return Musl(arch, elf, text, symbols) if is_musl else None
    except FormatError:
        pass
    return None


def _pointers(elf: ElfFile) -> Iterator[int]:
    for name in _HOLDING_POINTERS:
        yield from _array(elf, name, np.dtype("u8")).tolist()


def _array(elf: ElfFile, section: str, row: np.dtype[np.generic]) -> np.ndarray:
    data = elf.section_data(section) or b""
    return np.frombuffer(data, row, len(data) // row.itemsize)
