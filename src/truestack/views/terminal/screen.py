"""Writes lines of text: styled and fitted on a terminal, plain and whole anywhere else."""

import os
import textwrap
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple, TextIO

from rich.cells import cell_len, set_cell_size

from truestack.formats.text import printable

_NARROWEST = 40
_WIDEST_PROSE = 110


class Style(StrEnum):
    """Each value is the parameter of an ANSI escape sequence."""

    PLAIN = ""
    BOLD = "1"
    DIM = "2"
    RED = "31"
    GREEN = "32"
    YELLOW = "33"
    BLUE = "34"
    MAGENTA = "35"
    CYAN = "36"


class Span(NamedTuple):
    text: str
    style: Style = Style.PLAIN


def width_of(text: str) -> int:
    return cell_len(printable(text))


def padded(text: str, width: int) -> str:
    return text + " " * (width - width_of(text))


def shortened(text: str, width: int) -> str:
    text = printable(text)
    return text if cell_len(text) <= width else set_cell_size(text, max(width - 1, 0)) + "…"


class Screen:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        terminal = stream.isatty()
        self._colour = terminal and not os.getenv("NO_COLOR") and os.getenv("TERM") != "dumb"
        # None where nothing may be cut off.
        self.width: int | None = None
        if terminal:
            self.width = max(os.get_terminal_size(stream.fileno()).columns or 80, _NARROWEST)

    def line(self, *parts: str | Span) -> None:
        """One row, which a narrow terminal cuts short."""
        spans = [_span(part) for part in parts]
        if self.width is not None and sum(cell_len(span.text) for span in spans) > self.width:
            spans = _clipped(spans, self.width)
        self._write(spans)

    def paragraph(self, lead: str | Span, text: str, style: Style = Style.PLAIN) -> None:
        """Prose, which a terminal wraps so that it hangs beside `lead`."""
        lead = _span(lead)
        lines = [printable(text)]
        if self.width is not None:
            room = max(min(self.width, _WIDEST_PROSE) - cell_len(lead.text), _NARROWEST // 2)
            lines = textwrap.wrap(lines[0], room, break_on_hyphens=False, break_long_words=False)
        for line in lines:
            self._write([lead, Span(line, style)])
            lead = Span(" " * cell_len(lead.text))

    def items(self, lead: Span, items: Iterable[str | Span]) -> None:
        """A list on one line, which a terminal breaks only between items."""
        row = [lead]
        for item in map(_span, items):
            used = sum(cell_len(span.text) for span in row)
            if len(row) > 1 and self.width and used + 3 + cell_len(item.text) > self.width:
                self._write(row)
                row = [Span(" " * cell_len(lead.text))]
            row += [Span(" · ", Style.DIM), item] if len(row) > 1 else [item]
        if len(row) > 1:
            self._write(row)

    def _write(self, spans: Sequence[Span]) -> None:
        text = "".join(
            f"\x1b[{style}m{text}\x1b[0m" if self._colour and style and text.strip() else text
            for text, style in spans
        )
        encoding = self._stream.encoding or "utf-8"
        self._stream.write(text.rstrip().encode(encoding, "replace").decode(encoding) + "\n")
        # A closed pipe must fail inside the command, where it is kept quiet, and not at exit.
        self._stream.flush()


def _span(part: str | Span) -> Span:
    return Span(printable(part)) if isinstance(part, str) else Span(printable(part[0]), part[1])


def _clipped(spans: Sequence[Span], room: int) -> list[Span]:
    kept = []
    for text, style in spans:
        if cell_len(text) >= room:
            kept.append(Span(set_cell_size(text, room - 1) + "…", style))
            break
        kept.append(Span(text, style))
        room -= cell_len(text)
    return kept
