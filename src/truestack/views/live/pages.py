"""Lays a board out as the lines of a terminal of some size."""

from typing import NamedTuple

from truestack.model.frames import Function
from truestack.model.metrics import Metric, Unit
from truestack.views.live import tables
from truestack.views.live.board import Board, Page
from truestack.views.live.figures import Figures
from truestack.views.live.sheet import Line, Sheet
from truestack.views.terminal.call_trees import print_tree
from truestack.views.terminal.screen import Span, Style, shortened, width_of
from truestack.views.terminal.summary import print_splits, print_stacks
from truestack.views.terminal.wording import print_remarks

_OUTPUT_LINES = 3
_WARNING_LINES = 3
# In a lower terminal, rows need the room of the splits and the output.
_HEIGHT_FOR_ALL_PARTS = 20
_LEAST_ROWS = 2

_HELP = {
    "↑ ↓ j k": "move; also Page Up, Page Down, Home and End",
    "Enter c": "the function's callers; among threads, show only this one",
    "Esc": "back to the functions, and then to all threads",
    "s": "sort by share, total, unsure or name",
    "m": "CPU time, blocked time or awaited time",
    "t": "processes and threads",
    "a": "the whole session, or its last seconds",
    "i": "the runtime's internal frames",
    "p Space": "pause the table; sampling goes on",
    "d": "why stacks are unsure, and all warnings and notes",
    "o": "the program's output, where keys go to its input",
    "w": "save the session as a new profile in this folder",
    "q Ctrl-C": "leave, which interrupts a program that was started here",
    "": "",
    "CPU": "the function's time, as a share of one core; for waits, of the wall time",
    "share": "the same, of all that is shown; with the runtime's work for it",
    "total": "with all that it called",
    "unsure": "the part of its share that may be another function's",
}


class Picture(NamedTuple):
    lines: list[Line]
    # The index of the line that the cursor is on.
    selected: int | None


def draw(board: Board, width: int, height: int) -> Picture:
    figures = board.figures()
    head, foot, body = Sheet(width), Sheet(width), Sheet(width)
    _print_head(board, figures, head)
    _print_foot(board, figures, foot, is_roomy=height >= _HEIGHT_FOR_ALL_PARTS)
    # What does not fit goes from the inside out, so the title and the keys are the last to go.
    spare = max(height - _LEAST_ROWS - 1, 0)
    below = foot.lines[len(foot.lines) - min(len(foot.lines), max(spare - 3, spare > 1)) :]
    above = head.lines[: spare - len(below)]
    room = height - len(above) - len(below)
    selected = _print_body(board, figures, body, room)
    lines = [*above, *body.lines[:room], *[()] * (room - len(body.lines)), *below]
    return Picture(lines, None if selected is None else len(above) + selected)


def _print_head(board: Board, figures: Figures | None, sheet: Sheet) -> None:
    state = Span("PAUSED  " if board.paused else "", Style.YELLOW)
    room = max((sheet.width or 0) - width_of(state.text + board.facts) - 2, 20)
    title = Span(shortened(board.title, room), Style.BOLD)
    sheet.line(state, title, Span(f"  {board.facts}", Style.DIM))
    if figures is None:
        return
    seconds = (figures.whole.run.wall_ns or 0) / 1e9
    length = f"{seconds / 60:.0f} min" if seconds >= 600 else f"{seconds:.{seconds < 1:d}f} s"
    is_all = board.shows_all_time and board.history.began is None
    tables.print_activity(figures, f"{'all' if is_all else 'last'} {length}", sheet)
    # One line each, however long, so that the rows below stay in their place.
    stacks, states = Sheet(1 << 16), Sheet(1 << 16)
    print_stacks(figures.shown, figures.whole, stacks)
    sheet.line(*(stacks.lines[0] if stacks.lines else ()))
    tables.print_wall_time(figures, states)
    for line in states.lines:
        sheet.line(*line)
    sheet.line()


def _print_foot(board: Board, figures: Figures | None, sheet: Sheet, *, is_roomy: bool) -> None:
    if board.page is Page.FUNCTIONS and figures and is_roomy and len(figures.shown.samples):
        sheet.line()
        print_splits(figures.shown, sheet)
    if board.page is not Page.OUTPUT and board.output and is_roomy:
        for index, text in enumerate(board.output(_OUTPUT_LINES)):
            sheet.line(Span(("" if index else "Output").ljust(10), Style.BOLD), text)
    if board.page is not Page.DETAILS and figures and (warnings := figures.whole.run.warnings):
        lead = "warning: " if len(warnings) == 1 else f"warning 1 of {len(warnings)}: "
        most_lines = _WARNING_LINES if is_roomy else 1
        _print_start_of(Span(lead, Style.YELLOW), warnings[0], most_lines, sheet)
    if board.message:
        _print_start_of(Span(""), board.message, _WARNING_LINES, sheet, Style.YELLOW)
    sheet.line(*_keys(board, sheet.width or 0))


def _print_start_of(
    lead: Span, text: str, most_lines: int, sheet: Sheet, style: Style = Style.PLAIN
) -> None:
    wrapped = Sheet(sheet.width or 0)
    wrapped.paragraph(lead, text, style)
    sheet.lines += wrapped.lines[: most_lines - 1]
    if rest := wrapped.lines[most_lines - 1 :]:
        # Too long for one line, which then ends in an ellipsis.
        sheet.line(rest[0][0], Span(" ".join(words.text for _, words in rest), style))


def _keys(board: Board, width: int) -> list[Span]:
    if board.page is Page.OUTPUT:
        keys = {"Esc": "back", "Ctrl-C": "interrupt", "Other keys": "go to the program"}
    else:
        keys = {"q": "end program" if board.is_launched else "quit", "?": "help"}
        if board.page is not Page.FUNCTIONS or board.scope:
            keys["Esc"] = "back"
        if board.page in (Page.FUNCTIONS, Page.THREADS):
            keys["Enter"] = "callers" if board.page is Page.FUNCTIONS else "choose"
        keys |= {"s": "sort", "p": "resume" if board.paused else "pause", "w": "save"}
        keys |= {"t": "threads", "d": "details"} | ({"o": "output"} if board.output else {})
        keys["m"] = "metric"
        keys["a"] = "last seconds" if board.shows_all_time else "all time"
    spans: list[Span] = []
    for key, action in keys.items():
        if (width := width - len(f"{key} {action}  ")) >= -2 or not spans:
            spans += [Span("  " * bool(spans) + key, Style.BOLD), Span(f" {action}", Style.DIM)]
    return spans


def _print_body(board: Board, figures: Figures | None, sheet: Sheet, room: int) -> int | None:
    """Returns the line that the cursor is on."""
    cursor, has_titles = board.cursor, room > 1
    if board.page is Page.OUTPUT and board.output:
        for text in board.output(room) or ["The program has printed nothing."]:
            sheet.line(text)
        return None
    if figures and board.page is Page.FUNCTIONS and (rows := figures.functions(board.order)):
        if has_titles:
            tables.print_function_titles(figures, board.order, sheet)
        shown = cursor.visible([row.function for row in rows], room - has_titles)
        tables.print_functions(figures, rows[shown], sheet)
    elif figures and board.page is Page.THREADS and len(figures.whole.samples):
        if has_titles:
            tables.print_task_titles(figures, sheet)
        tasks = [None, *figures.tasks]
        shown = cursor.visible([row and row.key for row in tasks], room - has_titles)
        tables.print_tasks(figures, tasks[shown], sheet)
    else:
        _print_text(board, figures, sheet)
        # Here the cursor is the first line shown. A list without rows has nothing to choose.
        cursor.visible(range(max(len(sheet.lines) - room, 0) + 1), room)
        del sheet.lines[: cursor.index]
        return None
    return has_titles + cursor.index - cursor.first_shown


def _print_text(board: Board, figures: Figures | None, sheet: Sheet) -> None:
    if board.page is Page.HELP:
        for key, text in _HELP.items():
            sheet.paragraph(Span(f"{key:10}", Style.BOLD), text) if key else sheet.line()
    elif figures is None:
        sheet.line("Waiting for the first samples…")
    elif board.page is Page.DETAILS:
        print_stacks(figures.shown, figures.whole, sheet)
        print_remarks(figures.whole, sheet, notes=True)
        for notice in board.notices:
            sheet.paragraph(Span("note: ", Style.DIM), notice)
    elif board.page is Page.CALLERS and board.callee:
        _print_callers(board.callee, figures, sheet, abridge=not board.internals)
    elif board.metric is not Metric.CPU:
        hint = " It is measured with --async." if board.metric is Metric.AWAITED else ""
        if board.metric.unit is Unit.BYTES:
            hint = " It is measured with --allocations."
        sheet.paragraph("", f"No {board.metric.title} in this time.{hint}")
    elif figures.whole.run.lost and not len(figures.whole.samples):
        sheet.paragraph("", "No samples: all that were taken were lost.")
    else:
        sheet.paragraph("", "No samples: nothing ran in this time.")


def _print_callers(callee: Function, figures: Figures, sheet: Sheet, *, abridge: bool) -> None:
    rows = figures.callers(callee)
    if not rows:
        sheet.paragraph("", f"{callee.label} is in no sample of this time.")
        return
    direct = [row for row in rows if row.depth <= 1]
    # The first caller's chain may fill the screen, and hide that there are others.
    if 2 < len(direct) < len(rows):
        print_tree(direct, figures.scale, sheet, bottom_up=True, abridge=False)
        sheet.line()
    print_tree(rows, figures.scale, sheet, bottom_up=True, abridge=abridge)
