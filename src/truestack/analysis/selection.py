"""Narrows a profile to some of its processes, threads, time, functions or events."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.nodes import NO_NODE, innermost
from truestack.analysis.sharing import per_profile, with_same_frames
from truestack.errors import TruestackError
from truestack.formats.perf_event_names import parse_event
from truestack.model.frames import Function
from truestack.model.profile import Deopt, Profile

_CHOICES_SHOWN = 8


class SelectionError(TruestackError):
    """A filter names something that the profile does not have."""


@dataclass(frozen=True)
class Selection:
    """A sample must pass every field, and passes a field by matching any one of its values."""

    # Ids or names.
    processes: Sequence[str] = ()
    threads: Sequence[str] = ()
    # Since the start of the profile; the end is not included.
    start_ns: int | None = None
    end_ns: int | None = None
    # Keep, or drop, stacks that pass through a function with such a name or file.
    focus: Sequence[str] = ()
    exclude: Sequence[str] = ()
    event: str | None = None


def matches(pattern: str, text: str | None) -> bool:
    """Whether `text` contains the pattern, or fits it whole as a shell wildcard."""
    if text is None:
        return False
    return pattern in text or (("*" in pattern or "?" in pattern) and fnmatchcase(text, pattern))


def select(profile: Profile, selection: Selection) -> Profile:
    """The same profile with fewer samples and deopts. Frames and stacks keep their indexes."""
    if selection == Selection():
        return profile
    samples = profile.samples
    processes = _chosen(
        "process", selection.processes, [(each.pid, each.name) for each in profile.processes]
    )
    threads = _chosen(
        "thread", selection.threads, [(each.tid, each.name) for each in profile.threads]
    )
    threads &= processes[[thread.process for thread in profile.threads]]
    start = -np.inf if selection.start_ns is None else selection.start_ns
    end = np.inf if selection.end_ns is None else selection.end_ns

    keep = threads[samples["thread"]] & (samples["time_ns"] >= start) & (samples["time_ns"] < end)
    focused, excluded = _named(profile, selection.focus), _named(profile, selection.exclude)
    if selection.focus:
        keep &= innermost(profile, focused)[samples["stack"]] != NO_NODE
    if selection.exclude:
        keep &= innermost(profile, excluded)[samples["stack"]] == NO_NODE
    if selection.event is not None:
        keep &= samples["event"] == _event_index(profile, selection.event)

    def keeps(deopt: Deopt) -> bool:
        functions = [deopt.function, *(frame.function for frame in deopt.stack)]
        return (
            bool(processes[deopt.process])
            and start <= deopt.time_ns < end
            and (not selection.focus or any(map(focused, functions)))
            and not any(map(excluded, functions))
        )

    return with_same_frames(
        profile, samples=samples[keep], deopts=list(filter(keeps, profile.deopts))
    )


def why_empty(whole: Profile, selected: Profile) -> str | None:
    """What to tell a user whose filters left none of a profile's samples, or else None."""
    if len(selected.samples) or not len(whole.samples):
        return None
    last = whole.samples["time_ns"][-1] / 1e9
    return f"no sample passes these filters; the profile has samples from 0 to {last:.2f} s"


def with_samples(profile: Profile, samples: NDArray[np.void]) -> Profile:
    return with_same_frames(profile, samples=samples)


@per_profile
def event_counts(profile: Profile) -> dict[int, int]:
    """The number of samples of each event that has any, by its index in `run.events`."""
    counts = np.bincount(profile.samples["event"], profile.samples["count"])
    return {event: int(count) for event, count in enumerate(counts) if count}


def one_event(profile: Profile) -> Profile:
    """Only the samples of the first event that has any: amounts of two events do not add up."""
    events = list(event_counts(profile))
    if len(events) < 2:
        return profile
    return with_samples(profile, profile.samples[profile.samples["event"] == events[0]])


def _named(profile: Profile, patterns: Sequence[str]) -> Callable[[Function], bool]:
    # An exact name wins, so that parse is not also parseInt, nor all of parser.js.
    names = {function.name for function in profile.functions}
    names.update(frame.function.name for deopt in profile.deopts for frame in deopt.stack)
    exact = names & set(patterns)
    loose = [pattern for pattern in patterns if pattern not in exact]
    return lambda function: (
        function.name in exact
        or any(
            matches(pattern, function.name) or matches(pattern, function.file) for pattern in loose
        )
    )


def _chosen(
    what: str, wanted: Sequence[str], tasks: Sequence[tuple[int | None, str | None]]
) -> NDArray[np.bool_]:
    chosen = np.full(len(tasks), not wanted)
    for pattern in wanted:
        # An exact id or name wins, so that 12 is not also 123, nor node also node-worker.
        found = [pattern in (str(number), name) for number, name in tasks]
        if not any(found) and not pattern.isdigit():
            found = [matches(pattern, name) for _, name in tasks]
        if not any(found):
            known = (" ".join(repr(part) for part in task if part is not None) for task in tasks)
            raise SelectionError(f"no {what} matches {pattern!r}; the profile has {_some(known)}")
        chosen |= found
    return chosen


def _event_index(profile: Profile, name: str) -> int:
    events = profile.run.events
    # perf adds modifiers to a name, as in cycles:u.
    for names in (events, [event.partition(":")[0] for event in events]):
        if name in names:
            return names.index(name)
    wanted = parse_event(name)
    for index, event in enumerate(map(parse_event, events)):
        if wanted.selects(event):
            return index
    raise SelectionError(f"no event is named {name!r}; the profile has {_some(map(repr, events))}")


def _some(choices: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(filter(None, choices)))
    more = len(distinct) - _CHOICES_SHOWN
    listed = ", ".join(distinct[:_CHOICES_SHOWN]) or "none with an id or a name"
    return f"{listed} and {more} more" if more > 0 else listed
