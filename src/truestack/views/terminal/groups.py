"""A row for each process or thread, or for each value of a label."""

from collections.abc import Sequence

from truestack.analysis.breakdown import Group, Task
from truestack.formats.text import counted, printable
from truestack.model.profile import Process, Profile
from truestack.views.terminal.call_trees import print_threshold
from truestack.views.terminal.screen import Screen, Span, Style, width_of
from truestack.views.terminal.wording import Scale, name_of

_NAME_WIDTH, _WIDEST_KEY = 40, 54


def print_groups(
    rows: Sequence[Group], by: str, scale: Scale, screen: Screen, min_share: float
) -> None:
    shown = [row for row in rows if scale.fraction(row.amount) >= min_share]
    title, *names = map(printable, [f"By {by}", *(_name(row, by) for row in shown)])
    width = min(max(map(width_of, [title, *names])), _WIDEST_KEY)

    def gap(text: str) -> str:
        return " " * (max(width - width_of(text), 0) + 2)

    screen.line(
        Span(f"{scale.heading:>8} {'share':>6}  ", Style.DIM),
        Span(title, Style.BOLD),
        Span(f"{gap(title)}most in", Style.DIM),
    )
    for row, name in zip(shown, names, strict=True):
        numbers = f"{scale.size(row.amount):>8} {scale.share(row.amount):>6}  "
        screen.line(numbers, name, gap(name), name_of(row.hottest, screen, _NAME_WIDTH))
    if hidden := len(rows) - len(shown):
        print_threshold(counted(hidden, "row"), min_share, screen)


def _name(row: Group, by: str) -> str:
    if isinstance(row.key, Task):
        return _full_name(row.key) + _on(row.key.process)
    if isinstance(row.key, Process):
        parent = f", child of {row.key.parent}" if row.key.parent else ""
        return task_name(row.key) + _on(row.key) + parent
    return f"(no {by})" if row.key is None else row.key


def thread_name(profile: Profile, index: int) -> str:
    thread = profile.threads[index]
    process = profile.processes[thread.process]
    task = Task(process, thread.tid, thread.name, thread.title)
    return _full_name(task) + on_host(profile, process)


def whose(profile: Profile, index: int) -> Span:
    """For the end of a line. A main thread's name says less than its process's title."""
    thread = profile.threads[index]
    process = profile.processes[thread.process]
    name = process.title if thread.tid == process.pid and process.title else thread.label
    return Span(f"of {name} [{thread.tid}]{on_host(profile, process)}", Style.DIM)


def on_host(profile: Profile, process: Process) -> str:
    """For after a name, where there are several hosts. In containers, even pids are alike."""
    has_others = any(each.host != process.host for each in profile.processes)
    return _on(process) if has_others else ""


def _on(process: Process) -> str:
    return f" on {process.host}" if process.host else ""


def _full_name(task: Task) -> str:
    return f"{task_name(task)} in {task_name(task.process)}"


def task_name(task: Process | Task) -> str:
    parts = [task.label, task.tid if isinstance(task, Task) else task.pid]
    return " ".join(str(part) for part in parts if part is not None) or "(unnamed)"
