"""Writes Markdown in which all that came from a program or a file stays text.

Backslashes would not do: GitHub finds mentions, links and numbers of issues in the text that is
left after them. It leaves code alone.
"""

import io
import re
from collections.abc import Callable, Iterable, Sequence
from typing import TextIO

from truestack.formats.text import printable
from truestack.views.terminal.screen import Screen

LONGEST_NAME = 80
_LONGEST_PROSE = 700
_LONGEST_ROW = 200

_BACKTICKS = re.compile("`+")
# A word without any of these is itself in every dialect, also between others.
_ACTIVE = re.compile(
    r"[\\`*\[\]<>&~|$@#!^]|(?<![^\W_])_|_(?![^\W_])|://|www\.|:[\w+-]+:|GH-\d",
    re.IGNORECASE,
)
_WORD = re.compile(r"(\S+?)([.,;:]?)(?!\S)")


def shortened(text: str, longest: int) -> str:
    text = printable(text[: longest + 1])
    return text if len(text) <= longest else text[: longest - 1] + "…"


def code(text: str, longest: int = LONGEST_NAME) -> str:
    text = shortened(text, longest)
    fence = _fence(text, 1)
    padding = " " * (len(fence) > 1 or text != text.strip())
    return f"{fence}{padding}{text}{padding}{fence}" if text.strip() else ""


def prose(text: str, longest: int = _LONGEST_PROSE) -> str:
    """Sentences with names in them. Put something before it, or it may start a list."""

    def word(found: re.Match[str]) -> str:
        is_active = _ACTIVE.search(found[0])
        return code(found[1], _LONGEST_PROSE) + found[2] if is_active else found[0]

    return _WORD.sub(word, shortened(text, longest))


def block(rows: Iterable[str]) -> str:
    text = "\n".join(shortened(row, _LONGEST_ROW).rstrip() for row in rows)
    fence = _fence(text, 3)
    return f"{fence}text\n{text}\n{fence}"


def printed(show: Callable[[Screen], object]) -> list[str]:
    """The rows that a view of the terminal's writes."""
    stream = io.StringIO()
    show(Screen(stream))
    return [row for row in stream.getvalue().split("\n") if row]


def table(headings: Sequence[str], numbers: int, rows: Iterable[Sequence[str]]) -> str:
    """The first columns hold `numbers`. Cells are Markdown already."""
    rules = ["--:"] * numbers + ["---"] * (len(headings) - numbers)
    cells = ((cell.replace("|", "\\|") for cell in row) for row in (headings, rules, *rows))
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def document(blocks: Iterable[str]) -> str:
    return "\n\n".join(filter(None, blocks)) + "\n"


def print_markdown(text: str, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    stream.write(text.encode(encoding, "replace").decode(encoding))
    stream.flush()


def _fence(text: str, least: int) -> str:
    return "`" * max(least, 1 + max(map(len, _BACKTICKS.findall(text)), default=0))
