# mypy: disable-error-code="no-untyped-call"
"""Source lines and inlined functions from DWARF, through symbolic's lookup tables."""

import os
import posixpath
import re
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from symbolic.exceptions import SymbolicError
from symbolic.symcache import SYMCACHE_LATEST_VERSION, SymCache

from truestack.cache import folder
from truestack.cache.memo import recall_bytes
from truestack.errors import FormatError
from truestack.formats.dwarf_lines import build_folders
from truestack.formats.elf import ElfFile
from truestack.symbols.dwarf_index import build_index

_REPEATED_FOLDER = re.compile(r"([^/].*?)/(?=\1/)")


class Location(NamedTuple):
    symbol: str
    file: str | None
    line: int | None


class DwarfLines:
    """Damaged DWARF gives no locations."""

    def __init__(self, elf: ElfFile) -> None:
        self._elf = elf
        # symbolic counts addresses from the first loaded segment.
        self._base = elf.loads[0].address if elf.loads else 0
        try:
            self._table: SymCache | None = SymCache.from_bytes(_index(elf))
        except SymbolicError:
            self._table = None

    @property
    def is_readable(self) -> bool:
        return self._table is not None

    def locations(self, address: int) -> list[Location]:
        """Innermost first; all but the last are inlined."""
        if self._table is None or not 0 <= address - self._base < 2**32:
            return []
        found = self._table.lookup(address - self._base)
        return [
            Location(each.symbol, self._file(each.full_path), each.line or None) for each in found
        ]

    def _file(self, path: str | None) -> str | None:
        """symbolic joins a relative build folder, such as Debian's ./malloc, to itself."""
        repeated = _REPEATED_FOLDER.match(path or "")
        if path and repeated and repeated[1] in self._build_folders:
            return path[repeated.end() :]
        return path

    @cached_property
    def _build_folders(self) -> set[str]:
        """Finding them takes unpacking all the line tables, so they are kept between runs."""
        name = self._elf.identity and f"{self._elf.identity}.folders"
        packed = recall_bytes(name, lambda: os.fsencode("\0".join(self._read_build_folders())))
        return set(os.fsdecode(bytes(packed)).split("\0"))

    def _read_build_folders(self) -> set[str]:
        with suppress(FormatError, IndexError):
            lines = bytes(self._elf.section_data(".debug_line") or b"")
            strings = bytes(self._elf.section_data(".debug_line_str") or b"")
            return set(map(posixpath.normpath, build_folders(lines, strings)))
        return set()


def _index(elf: ElfFile) -> bytes:
    if elf.identity is None:
        return build_index(elf)
    key = f"{elf.identity}.v{SYMCACHE_LATEST_VERSION}.symcache"
    if saved := folder.get(key):
        return saved
    if index := build_index(elf):
        folder.put(key, index)
    return index
