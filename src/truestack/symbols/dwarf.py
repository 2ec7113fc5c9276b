# mypy: disable-error-code="no-untyped-call"
"""Source lines and inlined functions from DWARF, through symbolic's lookup tables."""

from typing import NamedTuple

from symbolic.exceptions import SymbolicError
from symbolic.symcache import SYMCACHE_LATEST_VERSION, SymCache

from truestack.cache import folder
from truestack.formats.elf import ElfFile
from truestack.symbols.dwarf_index import build_index


class Location(NamedTuple):
    symbol: str
    file: str | None
    line: int | None


class DwarfLines:
    """Damaged DWARF gives no locations."""

    def __init__(self, elf: ElfFile) -> None:
        # symbolic counts addresses from the first loaded segment.
        self._base = elf.loads[0].address if elf.loads else 0
        try:
            self._table: SymCache | None = SymCache.from_bytes(_index(elf))
        except SymbolicError:
            self._table = None

    def locations(self, address: int) -> list[Location]:
        """Innermost first; all but the last are inlined."""
        if self._table is None or not 0 <= address - self._base < 2**32:
            return []
        found = self._table.lookup(address - self._base)
        return [Location(each.symbol, each.full_path, each.line or None) for each in found]


def _index(elf: ElfFile) -> bytes:
    if elf.identity is None:
        return build_index(elf)
    key = f"{elf.identity}.v{SYMCACHE_LATEST_VERSION}.symcache"
    if saved := folder.get(key):
        return saved
    if index := build_index(elf):
        folder.put(key, index)
    return index
