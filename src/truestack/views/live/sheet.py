"""Collects the lines that a terminal view prints, so that the live table can place them."""

from collections.abc import Sequence

from truestack.views.terminal.screen import Screen, Span

Line = Sequence[Span]


class Sheet(Screen):
    def __init__(self, width: int) -> None:
        self.width = max(width, 1)
        self.lines: list[Line] = []

    def _write(self, spans: Sequence[Span]) -> None:
        self.lines.append(spans)
