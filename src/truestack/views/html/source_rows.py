"""Chooses the source text that a page carries, as rows that fit a screen."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import NamedTuple

# Files are whole, smallest first, up to this many characters in all.
_WHOLE_BUDGET = 1_500_000
_CONTEXT_ROWS = 2
# A longer line, as in a minified bundle, is cut into rows that each get their own time.
_LONGEST_LINE = 240
_PIECE = 100

# A line and a column, or 0 for an unknown column.
Place = tuple[int, int]


class Row(NamedTuple):
    line: int
    # Where the row starts in its line, from 1, in UTF-16 units as engines count.
    column: int
    text: str


class Excerpt(NamedTuple):
    rows: list[Row]
    whole: bool


def excerpts(
    sources: Mapping[str, Sequence[str]], places: Mapping[str, Set[Place]]
) -> dict[str, Excerpt]:
    """From the lines of each file, all its text, or else the rows around its places."""
    found = {}
    budget = _WHOLE_BUDGET
    for size, file in sorted((sum(map(len, lines)), file) for file, lines in sources.items()):
        rows = list(_rows(sources[file]))
        budget -= size
        found[file] = Excerpt(rows if budget >= 0 else _around(rows, places[file]), budget >= 0)
    return found


def _rows(lines: Sequence[str]) -> Iterator[Row]:
    for number, line in enumerate(lines if lines[-1] else lines[:-1], 1):
        if len(line) <= _LONGEST_LINE:
            yield Row(number, 1, line)
            continue
        column = 1
        for start in range(0, len(line), _PIECE):
            piece = line[start : start + _PIECE]
            yield Row(number, column, piece)
            column += len(piece.encode("utf-16-le", "surrogatepass")) // 2


def _around(rows: list[Row], places: Set[Place]) -> list[Row]:
    starts = [row[:2] for row in rows]
    kept: set[int] = set()
    for line, column in places:
        index = bisect_right(starts, (line, column or 1)) - 1
        kept.update(range(max(index - _CONTEXT_ROWS, 0), min(index + _CONTEXT_ROWS + 1, len(rows))))
    return [rows[index] for index in sorted(kept)]
