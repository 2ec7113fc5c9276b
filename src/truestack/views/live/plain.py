"""One table for each window, where there is no terminal to draw on."""

import time
from typing import TextIO

from truestack.model.metrics import Metric
from truestack.model.profile import Profile
from truestack.views.live import tables
from truestack.views.live.figures import Figures
from truestack.views.terminal.screen import Screen, Span, Style
from truestack.views.terminal.summary import print_splits, print_stacks

_ROWS = 10


class PlainTables:
    def __init__(self, stream: TextIO, metric: Metric = Metric.CPU) -> None:
        self._metric = metric
        self._screen = Screen(stream)
        self._warned: set[str] = set()

    def print(self, window: Profile) -> None:
        window = window.showing(self._metric)
        if self._metric is Metric.RETAINED and self._metric not in window.metrics:
            self._screen.line(time.strftime("%H:%M:%S"), " · no new reading of a heap")
            return
        figures, screen = Figures(window), self._screen
        tables.print_activity(figures, time.strftime("%H:%M:%S"), screen)
        if rows := [row for row in figures.functions("share")[:_ROWS] if row.charged.samples]:
            tables.print_function_titles(figures, "", screen)
            tables.print_functions(figures, rows, screen)
            print_splits(window, screen)
        tables.print_wall_time(figures, screen)
        print_stacks(window, window, screen)
        for warning in window.run.warnings:
            if warning not in self._warned:
                screen.paragraph(Span("warning: ", Style.YELLOW), warning)
        self._warned = set(window.run.warnings)
        screen.line()
