"""Names for the different texts that one file name has in one profile.

A profile holds one text for each name. The first text keeps the file's name. Any other gets a
checksum after it, as in `app.js#3f2a1b9c`, which is the same in every run.
"""

import re
import zlib
from collections.abc import Set
from functools import lru_cache
from weakref import WeakSet

_LARGEST_MARGIN = 1 << 20
_VERSION = re.compile(r"#[0-9a-f]{8}\Z")


class SourceTexts:
    """Source text by name. A name stands for one text for as long as that text is kept.

    A text is kept until the next `cut`, and beyond it while one of its holders lives. A
    holder is whatever may yet hand out the name without asking again, such as a script.
    """

    def __init__(self) -> None:
        self.by_name: dict[str, str] = {}
        # Those of the names that have a checksum.
        self.versions: set[str] = set()
        self._new: set[str] = set()
        self._holders: dict[str, WeakSet[object]] = {}

    def keep(self, file: str, text: str, holder: object = None) -> str:
        """Saves a text, and gives the name under which functions find it."""
        kept = self.by_name.setdefault(file, text)
        if kept == text or _without_form(kept) == _without_form(text):
            return self._held(file, holder)
        name = f"{file}#{checksum(text)}"
        self.by_name.setdefault(name, text)
        self.versions.add(name)
        return self._held(name, holder)

    def keep_piece(
        self, file: str, piece: str, down: int, right: int, *, may_join: bool, holder: object = None
    ) -> str:
        """As `keep`, for a part of a file. With `may_join`, parts that fit make up one text."""
        if down + right > _LARGEST_MARGIN:
            return file if file not in self.by_name else f"{file}#{checksum(piece)}"
        new = (" " * right + piece.rstrip()).split("\n")
        lines = self.by_name.get(file, "").split("\n")
        lines += [""] * (down + len(new) - len(lines))
        old = lines[down : down + len(new)]
        if not may_join or (old != new and any(old)):
            return self.keep(file, "\n" * down + "\n".join(new), holder)
        lines[down : down + len(new)] = new
        self.by_name[file] = "\n".join(lines)
        return self._held(file, holder)

    def cut(self, names: Set[str | None]) -> "SourceTexts":
        """A window's texts: these and all new ones. Drops those that no later window can need."""
        taken = SourceTexts()
        taken.by_name = {
            n: text for n, text in self.by_name.items() if n in names or n in self._new
        }
        taken.versions = self.versions & taken.by_name.keys()
        self._holders = {name: holders for name, holders in self._holders.items() if holders}
        self.by_name = {name: self.by_name[name] for name in self._holders}
        self.versions &= self._holders.keys()
        self._new = set()
        return taken

    def _held(self, name: str, holder: object) -> str:
        self._new.add(name)
        if holder is not None:
            if name not in self._holders:
                self._holders[name] = WeakSet()
            self._holders[name].add(holder)
        return name


def unversioned(name: str) -> str:
    return _VERSION.sub("", name)


@lru_cache(maxsize=8)
def checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='replace')):08x}"


@lru_cache(maxsize=8)
def _without_form(text: str) -> str:
    """Tools that copy a text may change its line ends, which moves no position."""
    return text.replace("\r\n", "\n").rstrip("\n")
