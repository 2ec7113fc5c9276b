"""A line of source, cut to fit around one of its columns."""

from typing import NamedTuple

from truestack.analysis.lines import LONG_LINE
from truestack.analysis.source import character_index
from truestack.formats.text import printable
from truestack.model.frames import Function
from truestack.views.terminal.screen import width_of

_MINIFIED_WIDTH = 72


class Excerpt(NamedTuple):
    text: str
    # The cells before the column, for a caret under it.
    offset: int


def excerpt(function: Function, line: str, column: int | None, room: int | None) -> Excerpt:
    """Without `room`, only a minified line is cut."""
    index = character_index(function, line, column or 1)
    if len(line) > LONG_LINE:
        room = min(room or _MINIFIED_WIDTH, _MINIFIED_WIDTH)
    start, end = 0, len(line)
    if room is not None and len(line) > room:
        start = index - room // 3 if index > 2 * room // 3 else 0
        end = start + room - 2
    before = "…" * (start > 0) + _shown(line[start:index])
    return Excerpt(before + _shown(line[index:end]) + "…" * (end < len(line)), width_of(before))


def _shown(text: str) -> str:
    return printable(text.replace("\t", "    ").replace("\ufeff", ""))
