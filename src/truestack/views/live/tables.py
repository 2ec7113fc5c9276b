"""The heading and the rows of the live table, for a terminal and for plain text."""

from collections.abc import Sequence

from truestack.analysis.amounts import Amount, whole_amount
from truestack.analysis.breakdown import Group, Task
from truestack.analysis.hotspots import Hotspot
from truestack.analysis.memory import largest_process
from truestack.analysis.packages import Part
from truestack.analysis.thread_states import leading_thread, thread_states
from truestack.formats.text import counted
from truestack.model.memory import Gauge
from truestack.model.metrics import Metric, Unit
from truestack.model.profile import Process
from truestack.views.explanation_wording import callee_remark
from truestack.views.live.figures import Figures, Scope
from truestack.views.terminal.groups import task_name
from truestack.views.terminal.screen import Screen, Span, Style, padded, shortened, width_of
from truestack.views.terminal.waiting import state_shares
from truestack.views.terminal.wording import counted_rows, label, name_of, percent, place_of
from truestack.views.units import byte_size, duration

_WIDEST_NAME = 40
_WIDEST_TASK = 30
# In a narrower terminal, names need the room of the other columns.
_WIDTH_FOR_ALL_COLUMNS = 56


def print_activity(figures: Figures, when: str, screen: Screen) -> None:
    amount, metric = figures.scale.whole, figures.whole.metric
    name = "CPU" if metric is Metric.CPU else metric.label
    if metric.unit is Unit.BYTES:
        name = f"{_title(figures)} {name}"
    facts = [when, f"{_cpu(figures, amount)} {name}", counted_rows(amount.samples, metric)]
    screen.line(" · ".join(facts), Span(_scope(figures.scope), Style.CYAN))


def print_wall_time(figures: Figures, screen: Screen) -> None:
    shown = figures.shown
    if (thread := leading_thread(shown)) is None:
        return
    facts: list[str | Span] = [*state_shares(thread_states(shown)[thread])]
    if len(shown.stalls):
        longest = duration(shown.stalls["span_ns"].max())
        facts.append(Span(f"{counted(len(shown.stalls), 'stall')}, up to {longest}", Style.YELLOW))
    if resident := largest_process(shown).get(Gauge.RESIDENT):
        facts.append(f"{byte_size(resident.end)} resident")
    screen.items(label("Wall time"), facts)


def print_function_titles(figures: Figures, order: str, screen: Screen) -> None:
    titles = []
    for name, width in _columns(screen).items():
        title = ("▾" if name == order else " ") + (_title(figures) if name == "CPU" else name)
        titles.append(Span(f"{title:>{width}} ", Style.BOLD if name == order else Style.DIM))
    screen.line(*titles)


def print_functions(figures: Figures, rows: Sequence[Hotspot], screen: Screen) -> None:
    columns, scale = _columns(screen), figures.scale
    room = (screen.width or 0) - sum(columns.values()) - len(columns) + 1
    name_width = max(room * 2 // 5, min(room - 1, 24), 1) if screen.width else _WIDEST_NAME
    for row in rows:
        unsure = row.unsure_weight / (row.charged.weight or 1)
        cells = {
            "CPU": _cpu(figures, row.charged) if row.charged.samples else "",
            "share": scale.share(row.charged),
            "total": scale.share(row.total),
            "unsure": percent(unsure, 0) if unsure else "",
        }
        name = name_of(row.function, screen, name_width)
        place = place_of(row.function, screen, room=min(room - name_width - 8, 36))
        screen.line(
            *(
                Span(f"{text:>{columns[key]}} ", Style.YELLOW if key == "unsure" else Style.PLAIN)
                for key, text in cells.items()
                if key in columns
            ),
            Span(" " + padded(name.text, name_width), name.style),
            Span(f"  {place}" if place else "", Style.DIM),
            _callee_mark(row),
        )


def print_task_titles(figures: Figures, screen: Screen) -> None:
    title = f"{_title(figures):>6}  {'process and thread':{_WIDEST_TASK}}  most in"
    screen.line(Span(title, Style.DIM))


def print_tasks(figures: Figures, rows: Sequence[Group | None], screen: Screen) -> None:
    """None is the row for all of them."""
    for row in rows:
        if row is None:
            screen.line(f"{_cpu(figures, whole_amount(figures.whole)):>6}  all")
        elif isinstance(row.key, Process | Task):
            is_thread = isinstance(row.key, Task)
            name = shortened("  " * is_thread + task_name(row.key), _WIDEST_TASK)
            screen.line(
                f"{_cpu(figures, row.amount):>6}  ",
                Span(name, Style.PLAIN if is_thread else Style.BOLD),
                " " * (_WIDEST_TASK - width_of(name) + 2),
                name_of(row.hottest, screen, _WIDEST_NAME),
            )


def _columns(screen: Screen) -> dict[str, int]:
    if screen.width and screen.width < _WIDTH_FOR_ALL_COLUMNS:
        return {"share": 6, "unsure": 7, "function": 0}
    return {"CPU": 6, "share": 6, "total": 6, "unsure": 7, "function": 0}


def _title(figures: Figures) -> str:
    titles = {Metric.CPU: "CPU", Metric.ALLOCATED: "MiB/s", Metric.RETAINED: "MiB"}
    return titles.get(figures.whole.metric, "wait")


def _cpu(figures: Figures, amount: Amount) -> str:
    if figures.whole.metric.unit is Unit.BYTES:
        mib = figures.size(amount) / 2**20
        return f"{mib:,.{1 if mib < 1000 else 0}f}"
    cores = figures.cores(amount)
    return percent(cores) if cores < 1 else f"{cores:.0%}"


def _scope(scope: Scope) -> str:
    if scope is None:
        return ""
    return f"  only {'thread' if isinstance(scope, Task) else 'process'} {task_name(scope)}"


def _callee_mark(row: Hotspot) -> str:
    callee = row.callee and Part(row.callee, row.callee_weight)
    remark = callee_remark(row.function, callee, row.charged.weight)
    return remark and f"  {remark}"
