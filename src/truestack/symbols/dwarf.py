# mypy: disable-error-code="no-untyped-call"
"""Source lines and inlined functions from DWARF, through symbolic's lookup tables."""

import hashlib
from typing import NamedTuple

from symbolic.exceptions import SymbolicError
from symbolic.symcache import SYMCACHE_LATEST_VERSION, SymCache

from truestack.formats.elf import ElfFile
from truestack.symbols import cache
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
    key = _cache_key(elf)
    if saved := cache.get(key):
        return saved
    if index := build_index(elf):
        cache.put(key, index)
    return index


def _cache_key(elf: ElfFile) -> str:
    """A build id survives stripping, so the size tells the variants of one build apart."""
    identity = elf.build_id
    if not identity:
        digest = hashlib.sha256()
        for section in elf.sections:
            if "debug_" in section.name:
                digest.update(elf.data[section.offset : section.offset + section.size])
        identity = digest.digest()
    return f"{identity[:32].hex()}-{len(elf.data)}.v{SYMCACHE_LATEST_VERSION}.symcache"
