"""The summary's table: a line for each row of an explanation, and one for what is left."""

import os
from collections.abc import Sequence

from truestack.analysis.explanation import Explanation, Row, Section
from truestack.formats.text import counted
from truestack.model.frames import Function, Kind, Owner
from truestack.views.explanation_wording import SECTION_TITLES, row_details, row_doubt, row_name
from truestack.views.terminal.screen import Screen, Span, Style, padded, shortened, width_of
from truestack.views.terminal.wording import OWNER_STYLES, Scale, bar, place_of

_WIDEST_NAME = 40
_WORTH_A_LINE = 0.05
_BETWEEN = " · "
_STYLES = {Section.OWN: Owner.OWN, Section.DEPENDENCIES: Owner.DEPENDENCY}


def print_rows(rows: Sequence[Row], scale: Scale, heading: str, screen: Screen) -> None:
    bar_width, name_width, room = 8, _WIDEST_NAME, 0
    if screen.width:
        bar_width = 8 if screen.width >= 100 else 0
        room = screen.width - bar_width - 28
        name_width = room // 2
    names = [shortened(row_name(r), name_width) if screen.width else row_name(r) for r in rows]
    name_width = min(max(map(width_of, names)), name_width)
    heaviest = max(row.charged.weight for row in rows) or 1
    for index, (row, name) in enumerate(zip(rows, names, strict=True)):
        if index == 0 or row.section != rows[index - 1].section:
            columns = "" if index else f"{heading:>8} {'share':>6} {'':{bar_width}} {'total':>6}"
            is_alone = index == 0 and row.section is Section.ELSEWHERE
            title = Span("Functions" if is_alone else SECTION_TITLES[row.section], Style.BOLD)
            screen.line(Span(columns.ljust(bar_width + 25), Style.DIM), title)
        owner = row.function.owner if row.function else _STYLES.get(row.section, Owner.NATIVE)
        doubt, remarks = row_doubt(row), row_details(row)
        details = _BETWEEN.join(remarks)
        # What is left for the path, after a line number and the remarks.
        place = _place(row, screen, room - name_width - 8 - min(width_of(doubt + details) + 2, 24))
        cell = padded(name, name_width)
        if screen.width and not place and width_of(cell + doubt + details) + 2 > room:
            cell, details = name, _last_that_fit(remarks, room - width_of(name + doubt) - 2)
        elif screen.width:
            details = _first_that_fit(remarks, room - width_of(cell + place + doubt) - 4)
        screen.line(
            f"{scale.size(row.charged):>8} {scale.share(row.charged):>6} ",
            Span(bar(row.charged.weight / heaviest, bar_width), OWNER_STYLES[owner]),
            f" {scale.share(row.total):>6}  ",
            Span(cell, OWNER_STYLES[owner]),
            Span(place and f"  {place}", Style.DIM),
            Span(doubt and f"  {doubt}", Style.YELLOW),
            details and f"  {details}",
        )


def print_remainder(explanation: Explanation, scale: Scale, screen: Screen) -> None:
    rest = explanation.rest
    if scale.fraction(rest) >= _WORTH_A_LINE:
        others = counted(explanation.rest_functions, "other function")
        screen.line(Span(f"{scale.size(rest):>8} {scale.share(rest):>6} in {others}", Style.DIM))


def _last_that_fit(remarks: list[str], room: int) -> str:
    """The last, which name a cause and a caller, say the most."""
    tails = [_BETWEEN.join(remarks[start:]) for start in range(len(remarks))]
    return next((tail for tail in tails if width_of(tail) <= room), "".join(remarks[-1:]))


def _first_that_fit(remarks: list[str], room: int) -> str:
    """Of a function, the first says what its time includes."""
    heads = [_BETWEEN.join(remarks[:end]) for end in range(len(remarks), 0, -1)]
    return next((head for head in heads if width_of(head) <= room), "".join(remarks[:1]))


def _place(row: Row, screen: Screen, room: int) -> str:
    if row.function is None and (row.file is None or row.package is not None):
        return ""
    if row.function and row.function.module and not row.function.line:
        # Without a line, the path at which a library was built leads nowhere.
        return os.path.basename(row.function.module) if row.function.file else ""
    whole_file = Function("", Kind.MARKER, Owner.OWN, row.file)
    return place_of(row.function or whole_file, screen, room=room)
