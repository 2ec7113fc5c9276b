"""The lines of the source files that a profile names."""

import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from truestack.model.frames import Function, Kind
from truestack.model.profile import Profile
from truestack.model.thread_stacks import Stacks

MAX_FILE_BYTES = 256 << 20

_LINE_END = re.compile("\r\n|[\n\r]")
_JS_LINE_END = re.compile("\r\n|[\n\r\u2028\u2029]")


class Source(NamedTuple):
    lines: list[str]
    # Not saved in the profile, so it may have changed since.
    from_disk: bool

    def line(self, number: int | None) -> str | None:
        return self.lines[number - 1] if number and 0 < number <= len(self.lines) else None


class Sources:
    """Prefers the text in the profile to the file as it is now."""

    def __init__(self, profile: Profile | Stacks) -> None:
        self._saved = profile.sources
        self._found: dict[str, Source | None] = {}

    def of(self, function: Function) -> Source | None:
        file = function.file
        if file is None or file == function.module:
            return None
        if file not in self._found:
            text = self._saved[file] if file in self._saved else _read(file)
            line_end = _JS_LINE_END if function.kind is Kind.JS else _LINE_END
            found = None if text is None else Source(line_end.split(text), file not in self._saved)
            self._found[file] = found
        return self._found[file]


def local_path(file: str) -> str:
    return unquote(file.removeprefix("file://")) if file.startswith("file:///") else file


def character_index(function: Function, text: str, column: int) -> int:
    """Where a column is in its line. JavaScript counts columns in UTF-16 units."""
    before = max(column - 1, 0)
    if function.kind is not Kind.JS or text.isascii():
        return min(before, len(text))
    units = text[:before].encode("utf-16-le", "surrogatepass")[: 2 * before]
    return len(units.decode("utf-16-le", "surrogatepass"))


def _read(file: str) -> str | None:
    path = Path(local_path(file))
    try:
        if path.is_absolute() and path.is_file() and 0 < path.stat().st_size <= MAX_FILE_BYTES:
            return path.read_bytes().decode("utf-8-sig", "replace")
    except (OSError, ValueError):
        pass
    return None
