"""Every thread's stack, innermost first, as a debugger or Error.stack would list it."""

import shlex
from collections.abc import Sequence
from itertools import groupby

from truestack.analysis.nodes import is_managed
from truestack.analysis.source import Sources
from truestack.analysis.thread_stacks import alike, innermost_first, repeats
from truestack.formats.text import counted
from truestack.model.frames import Frame, Kind, Owner
from truestack.model.profile import End
from truestack.model.thread_stacks import Hold, Stacks, State, ThreadStack
from truestack.views.terminal.excerpts import excerpt
from truestack.views.terminal.screen import Screen, Span, Style, shortened
from truestack.views.terminal.wording import name_of, place_of

_INDENT = " " * 4
_LONGEST_COMMAND = 200
_MOST_TIDS = 8
_STATE_STYLES = {State.RUNNING: Style.GREEN, State.IDLE: Style.DIM, State.BLOCKED: Style.YELLOW}
_HOLDS = {
    Hold.STOPPED: ", stopped by a signal",
    Hold.TRACED: ", stopped by its tracer",
    Hold.UNINTERRUPTIBLE: ", in uninterruptible sleep",
}
_ENDS = {
    End.STACK_COPY_ENDED: "the copy of the stack ends here",
    End.UNKNOWN_CODE: "this code is unknown",
    End.NO_UNWIND_INFO: "this code has no unwinding information",
    End.REGISTER_UNKNOWN: "its caller cannot be found without a register that is not known",
    End.BAD_FRAME: "the next frame makes no sense",
    End.TOO_DEEP: "the stack is deeper than the limit",
    End.NO_STACK: "the stack could not be read",
}


def print_stacks(stacks: Stacks, screen: Screen, *, internals: bool) -> None:
    sources = Sources(stacks)
    for index, (pid, threads) in enumerate(groupby(stacks.threads, lambda thread: thread.pid)):
        if index:
            screen.line()
        command = shortened(shlex.join(stacks.commands.get(pid, ())), _LONGEST_COMMAND)
        screen.line(Span(f"Process {pid}  {command}", Style.BOLD))
        for group in alike(list(threads)):
            screen.line()
            _print_heading(group, screen)
            _print_stack(group[0], sources, screen, internals=internals)
    if stacks.warnings or stacks.notes:
        screen.line()
    for warning in stacks.warnings:
        screen.paragraph(Span("warning: ", Style.YELLOW), warning)
    for note in stacks.notes:
        screen.paragraph(Span("note: ", Style.DIM), note)


def _print_heading(group: Sequence[ThreadStack], screen: Screen) -> None:
    first = group[0]
    tids = ", ".join(str(each.tid) for each in group[:_MOST_TIDS])
    tids += ", …" * (len(group) > _MOST_TIDS)
    who = f"{len(group):,} threads" if group[1:] else "Thread"
    who = "Main thread" if first.tid == first.pid else who
    state = first.state + (_HOLDS[first.hold] if first.hold else "")
    names = ", ".join(dict.fromkeys(each.title or each.name for each in group))
    screen.line(
        Span(f"  {who}  ", Style.BOLD),
        Span(state, _STATE_STYLES[first.state]),
        Span(f"  {names} ({tids})", Style.DIM),
    )


def _print_stack(thread: ThreadStack, sources: Sources, screen: Screen, *, internals: bool) -> None:
    for frames, times in repeats(innermost_first(thread, internals=internals)):
        for frame in frames:
            _print_frame(frame, sources, screen)
        if times > 1:
            what = counted(len(frames), "frame") if frames[1:] else "frame"
            screen.line(Span(f"{_INDENT}… the last {what}, {times - 1:,} times more", Style.DIM))
    if thread.end is not End.ROOT:
        why = _ENDS.get(thread.end, thread.end.label)
        screen.paragraph(Span(f"{_INDENT}(truncated) ", Style.YELLOW), why)


def _print_frame(frame: Frame, sources: Sources, screen: Screen) -> None:
    function = frame.function
    place = place_of(frame, screen, column=True)
    if function.file == function.module:
        place = place.rpartition("/")[2]
    screen.line(
        _INDENT,
        name_of(function, screen, screen.width and screen.width * 2 // 3),
        Span(f"  {place}" + "  inlined" * frame.inlined, Style.DIM),
    )
    is_the_runtimes = function.internal or function.owner is Owner.RUNTIME
    has_text = (is_managed(function) or function.kind is Kind.NATIVE) and not is_the_runtimes
    source = sources.of(function) if has_text and frame.line else None
    if source and (text := source.line(frame.line)):
        gutter, stripped = f"{_INDENT}  {frame.line} │ ", text.lstrip(" \t")
        column = frame.column and frame.column - (len(text) - len(stripped))
        shown = excerpt(function, stripped, column, screen.width and screen.width - len(gutter))
        screen.line(Span(gutter, Style.DIM), shown.text)
    if frame.unsure:
        screen.paragraph(Span(f"{_INDENT}  unsure: ", Style.YELLOW), frame.unsure)
