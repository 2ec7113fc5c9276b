"""Finds LLVM's own symbols in llvmlite's library, which exports few of them."""

import ctypes
from functools import cached_property

from truestack.formats.elf import ElfFile
from truestack.formats.elf_object import symbol_value

_LANDMARK = "LLVMPY_FinalizeObject"


class LlvmSymbols:
    def __init__(self, library_path: str) -> None:
        self._path, self._library = library_path, ctypes.CDLL(library_path)

    def address(self, symbol: str) -> int:
        if hasattr(self._library, symbol):
            return self._exported(symbol)
        # Where LLVM is linked statically, the symbol is local.
        return self._base + symbol_value(self._elf, symbol)

    def _exported(self, symbol: str) -> int:
        return ctypes.addressof(ctypes.c_char.in_dll(self._library, symbol))

    @cached_property
    def _elf(self) -> ElfFile:
        return ElfFile.open(self._path)

    @cached_property
    def _base(self) -> int:
        return self._exported(_LANDMARK) - symbol_value(self._elf, _LANDMARK)
