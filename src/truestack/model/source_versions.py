"""Names for the different texts that one file name has in one profile.

A profile holds one text for each name. The first text keeps the file's name. Any other gets a
checksum after it, as in `app.js#3f2a1b9c`, which is the same in every run.
"""

import re
import zlib
from functools import lru_cache

from truestack.model.builder import ProfileBuilder

_NOTE = (
    "where one file name stood for several texts, the others have # and a checksum after the name"
)
_LARGEST_MARGIN = 1 << 20
_VERSION = re.compile(r"#[0-9a-f]{8}\Z")


def keep_source(builder: ProfileBuilder, file: str, text: str) -> str:
    """Saves a text, and gives the name under which functions find it."""
    kept = builder.sources.setdefault(file, text)
    if kept == text or _without_form(kept) == _without_form(text):
        return file
    name = f"{file}#{checksum(text)}"
    builder.sources.setdefault(name, text)
    builder.note(_NOTE)
    return name


def keep_piece(
    builder: ProfileBuilder, file: str, piece: str, down: int, right: int, *, may_join: bool
) -> str:
    """As `keep_source`, for a part of a file. With `may_join`, parts that fit make up one text."""
    if down + right > _LARGEST_MARGIN:
        return file if file not in builder.sources else f"{file}#{checksum(piece)}"
    new = (" " * right + piece.rstrip()).split("\n")
    lines = builder.sources.get(file, "").split("\n")
    lines += [""] * (down + len(new) - len(lines))
    old = lines[down : down + len(new)]
    if not may_join or (old != new and any(old)):
        return keep_source(builder, file, "\n" * down + "\n".join(new))
    lines[down : down + len(new)] = new
    builder.sources[file] = "\n".join(lines)
    return file


def unversioned(name: str) -> str:
    return _VERSION.sub("", name)


@lru_cache(maxsize=8)
def checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='replace')):08x}"


@lru_cache(maxsize=8)
def _without_form(text: str) -> str:
    """Tools that copy a text may change its line ends, which moves no position."""
    return text.replace("\r\n", "\n").rstrip("\n")
