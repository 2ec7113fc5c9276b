"""What to show of a moment's stacks: which threads are alike, and which frames matter."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from truestack.analysis.folding import in_c_library, starts_thread
from truestack.analysis.nodes import is_managed
from truestack.model.frames import TRUNCATED, Frame, Kind
from truestack.model.thread_stacks import State, ThreadStack

_LONGEST_CYCLE = 32
_FEWEST_FOLDED = 8


class Repeat(NamedTuple):
    """Frames that follow each other `times` over."""

    frames: Sequence[Frame]
    times: int


def alike(threads: Sequence[ThreadStack]) -> list[list[ThreadStack]]:
    """Of one process: its main thread, then those in the program's code, then busy ones."""
    groups: dict[object, list[ThreadStack]] = {}
    for each in threads:
        same = each.state, each.hold, each.end, tuple(each.frames)
        groups.setdefault(None if each.tid == each.pid else same, []).append(each)
    return sorted(groups.values(), key=lambda group: _rank(group[0]))


def _rank(thread: ThreadStack) -> tuple[bool, bool, bool]:
    has_managed = any(is_managed(frame.function) for frame in thread.frames)
    return thread.tid != thread.pid, not has_managed, thread.state is State.BLOCKED


def innermost_first(thread: ThreadStack, *, internals: bool) -> list[Frame]:
    """Without `internals`, machinery stays only where the thread now is, or where it is unsure."""
    frames = [frame for frame in reversed(thread.frames) if frame != TRUNCATED]
    if internals:
        return frames
    # Of the C library's frames, the one that the program called says it all.
    in_library = len(list(takewhile(lambda frame: in_c_library(frame.function), frames)))
    first_managed = next((i for i, f in enumerate(frames) if is_managed(f.function)), len(frames))
    runtimes = {frame.function.module for frame in frames if frame.function.internal}

    # The way in may lead through other libraries, such as that of an event loop.
    last_managed = max((i for i, f in enumerate(frames) if is_managed(f.function)), default=0)
    entry = max((i for i, f in enumerate(frames) if f.function.internal), default=0)

    def is_shown(index: int, frame: Frame) -> bool:
        function = frame.function
        if frame.unsure:
            return True
        if starts_thread(function):
            return index == 0
        if index < first_managed:
            return index >= in_library - 1 or in_library == len(frames)
        is_host = function.kind is Kind.NATIVE and function.module in runtimes
        return not (function.internal or is_host or last_managed < index < entry)

    return [frame for index, frame in enumerate(frames) if is_shown(index, frame)]


def repeats(frames: Sequence[Frame]) -> Iterator[Repeat]:
    """Recursion in short. Tiers and inlining may differ from one round to the next."""
    places = [(frame.function, frame.line, frame.column, frame.unsure) for frame in frames]
    at = 0
    while at < len(frames):
        length, times = 1, 1
        for cycle in range(1, _LONGEST_CYCLE + 1):
            end = at + cycle
            while end < len(places) and places[end] == places[end - cycle]:
                end += 1
            rounds = (end - at) // cycle
            if rounds > 2 and (rounds - 1) * cycle >= _FEWEST_FOLDED:
                length, times = cycle, rounds
                break
        yield Repeat(frames[at : at + length], times)
        at += length * times
