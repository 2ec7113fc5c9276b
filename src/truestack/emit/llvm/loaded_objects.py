"""The object files that LLVM has loaded, from the list that it keeps for debuggers.

Unlike an engine's object cache, the list has every section's address, serves all engines, holds
what was compiled before we came, and leaves the cache's one slot to its owner.
"""

import ctypes
from collections.abc import Iterator

from truestack.emit.elf_images import DESCRIPTOR
from truestack.emit.gdb import Descriptor
from truestack.emit.llvm.symbols import LlvmSymbols

# jit_code_entry, in gdb/jit.h: next, previous, and the address and size of an object file.
_Entry = ctypes.c_uint64 * 4


class LoadedObjects:
    def __init__(self, library_path: str) -> None:
        self._descriptor = Descriptor.from_address(LlvmSymbols(library_path).address(DESCRIPTOR))

    def __iter__(self) -> Iterator[int]:
        """A key for each object, the newest first. LLVM must be idle."""
        entry = self._descriptor.first
        while entry:
            yield entry
            entry = _Entry.from_address(entry)[0]

    def image(self, key: int) -> bytes:
        _, _, address, size = _Entry.from_address(key)
        return ctypes.string_at(address, size)
