"""Finds where a function without a symbol starts, so that its samples stay together."""

from truestack.formats.elf import ElfFile
from truestack.formats.fde_index import FdeIndex


class FunctionStarts:
    """Even a stripped binary has an FDE for each function, and a sorted table of them."""

    def __init__(self, elf: ElfFile) -> None:
        self._fdes = FdeIndex.from_header(elf)

    def start_of(self, address: int) -> int:
        """The address itself where no FDE covers it."""
        fde = self._fdes.covering(address) if self._fdes else None
        return address if fde is None else fde.start
