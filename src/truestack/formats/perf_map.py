"""Reads perf-<pid>.map: a line of start, size and name for each piece of JIT code."""

import re
from typing import NamedTuple

MAX_LINE_BYTES = 1 << 20

ENTRY = re.compile(
    rb"^(?:\xef\xbb\xbf)?[ \t]*(?:0[xX])?([0-9a-fA-F]{1,16})[ \t]+(?:0[xX])?([0-9a-fA-F]{1,16})"
    rb"[ \t]+([^\r\n][^\n]*)",
    re.MULTILINE,
)

_BLANK = re.compile(rb"^[ \t\r]*\n", re.MULTILINE)
# What is left of an entry that was torn or overwritten. Other lines continue a name.
_REMAINS = re.compile(
    rb"^(?:0[xX])?[0-9a-fA-F]{4,}(?: +(?:0[xX])?[0-9a-fA-F]*)? *\r?$|^[^\n\0]*\0", re.MULTILINE
)

# An entry's three fields, as the file spells them.
Row = tuple[bytes, bytes, bytes]


class Entry(NamedTuple):
    start: int
    size: int
    name: str


class PerfMapReader:
    """Takes a file in pieces, as it grows. `skipped` counts the lines that were no entry."""

    def __init__(self) -> None:
        self.skipped = 0
        # How many rows of the latest piece came before its last gap. None if it had no gap.
        self.last_gap: int | None = None
        self._pending = b""

    @property
    def is_in_mid_line(self) -> bool:
        return bool(self._pending.strip())

    def feed(self, chunk: bytes) -> list[Entry]:
        rows = self.feed_rows(chunk)
        entries = [entry for row in rows if (entry := decoded(row))]
        self.skipped += len(rows) - len(entries)
        return entries

    def feed_rows(self, chunk: bytes) -> list[Row]:
        """Is several times faster, for a caller that will drop most entries undecoded."""
        lines, newline, rest = (self._pending + chunk).rpartition(b"\n")
        self._pending = rest[:MAX_LINE_BYTES]
        rows: list[Row] = ENTRY.findall(lines)
        skipped = lines.count(b"\n") + len(newline) - len(rows)
        self.last_gap = None
        if skipped or b"\0" in lines:
            self.skipped += skipped - len(_BLANK.findall(lines + newline))
            if gaps := [remains.end() for remains in _REMAINS.finditer(lines)]:
                self.last_gap = len(ENTRY.findall(lines, 0, gaps[-1]))
        return rows

    def finish(self) -> list[Entry]:
        """The entry on a last line that has no newline."""
        return self.feed(b"\n") if self._pending else []


def decoded(row: Row) -> Entry | None:
    """None for code that would reach past the last address."""
    start, size, name = row
    entry = Entry(int(start, 16), int(size, 16), name.rstrip(b"\r").decode(errors="replace"))
    return entry if entry.start + entry.size < 2**64 else None
