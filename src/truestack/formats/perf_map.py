"""Reads perf-<pid>.map: a line of start, size and name for each piece of JIT code."""

import re
from typing import NamedTuple

MAX_LINE_BYTES = 1 << 20

ENTRY = re.compile(
    rb"^(?:\xef\xbb\xbf)?[ \t]*(?:0[xX])?([0-9a-fA-F]{1,16})[ \t]+(?:0[xX])?([0-9a-fA-F]{1,16})"
    rb"[ \t]+([^\r\n][^\n]*)",
    re.MULTILINE,
)


class Entry(NamedTuple):
    start: int
    size: int
    name: str


class PerfMapReader:
    """Takes a file in pieces, as it grows. `skipped` counts the lines that were no entry."""

    def __init__(self) -> None:
        self.skipped = 0
        self._pending = b""

    def feed(self, chunk: bytes) -> list[Entry]:
        lines, newline, rest = (self._pending + chunk).rpartition(b"\n")
        self._pending = rest[:MAX_LINE_BYTES]
        entries = []
        for start, size, name in ENTRY.findall(lines):
            entry = Entry(
                int(start, 16), int(size, 16), name.rstrip(b"\r").decode(errors="replace")
            )
            if entry.start + entry.size < 2**64:
                entries.append(entry)
        self.skipped += lines.count(b"\n") + len(newline) - len(entries)
        return entries

    def finish(self) -> list[Entry]:
        """The entry on a last line that has no newline."""
        return self.feed(b"\n") if self._pending else []
