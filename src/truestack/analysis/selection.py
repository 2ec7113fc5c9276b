"""Narrows a profile to a metric, and to some processes, threads, time, functions or labels."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.moments import Moment, end_after, time_of
from truestack.analysis.nodes import NO_NODE, innermost
from truestack.analysis.queries import function_index, matches
from truestack.analysis.sharing import per_profile, with_same_frames
from truestack.analysis.spans import (
    clip_samples,
    overlapping,
    sample_spans,
    samples_in_stalls,
    stretches_within,
)
from truestack.errors import TruestackError
from truestack.formats.perf_event_names import parse_event
from truestack.model.frames import Function
from truestack.model.memory import Gauge
from truestack.model.metrics import WAITING, Labels, Metric, Unit
from truestack.model.profile import Deopt, Profile

_CHOICES_SHOWN = 8
_PART_IN_A_STALL = 0.25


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
    # Keep, or drop, stacks that pass through a function that these name, as `queries` reads them.
    focus: Sequence[str] = ()
    exclude: Sequence[str] = ()
    event: str | None = None
    # Without one, the profile goes on showing the metric that it shows.
    metric: Metric | None = None
    # Keys and values. Each key is a field of its own; an empty value is the lack of that label.
    labels: Sequence[tuple[str, str]] = ()
    since: Moment | None = None
    until: Moment | None = None
    # Ids, as in `Profile.requests`.
    requests: Sequence[int] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "until", end_after(self.since, self.until))

    @property
    def picks_work(self) -> bool:
        """Whether it chooses among the samples that one thread has in one stretch of time."""
        return bool(self.focus or self.exclude or self.labels or self.requests)


def select(profile: Profile, selection: Selection) -> Profile:
    """The same profile with fewer samples and deopts. Frames and stacks keep their indexes.

    The filters narrow every metric, so another may still be chosen afterwards. A range of time
    cuts waits and stretches to fit, and keeps whole the stalls, requests and collections that
    overlap it.
    """
    if selection == Selection():
        return profile
    metric, samples = _chosen_metric(profile, selection), profile.all_samples
    processes = _chosen(
        "process", selection.processes, [(p.pid, p.name, p.title) for p in profile.processes]
    )
    threads = _chosen(
        "thread", selection.threads, [(t.tid, t.name, t.title) for t in profile.threads]
    )
    process_of_thread = np.array([thread.process for thread in profile.threads], np.intp)
    threads &= processes[process_of_thread]
    keep = threads[samples["thread"]]
    if selection.requests:
        served = _serving(profile, samples, selection.requests)
        keep &= served
        processes &= np.isin(range(len(processes)), process_of_thread[samples["thread"][served]])
    if selection.labels:
        labelled = labelled_sets(profile.label_sets, selection.labels)[samples["labels"]]
        keep &= labelled
        # A deopt has no labels, and goes with its process.
        processes &= np.isin(range(len(processes)), process_of_thread[samples["thread"][labelled]])
    focused, excluded = _named(profile, selection.focus), _named(profile, selection.exclude)
    if selection.focus:
        keep &= innermost(profile, focused)[samples["stack"]] != NO_NODE
    if selection.exclude:
        keep &= innermost(profile, excluded)[samples["stack"]] == NO_NODE
    if selection.event is not None:
        is_event = samples["event"] == _event_index(profile, selection.event)
        keep &= is_event | (samples["metric"] != Metric.CPU)
    start, end = _time_range(profile, selection)
    in_time = overlapping(samples["time_ns"], sample_spans(samples), start, end)

    def keeps(deopt: Deopt) -> bool:
        functions = [deopt.function, *(frame.function for frame in deopt.stack)]
        return (
            bool(processes[deopt.process])
            and start <= deopt.time_ns < end
            and (not selection.focus or any(map(focused, functions)))
            and not any(map(excluded, functions))
        )

    # A reading of which nothing passes is still the last one, so it stays, as an empty one.
    stays = in_time & (keep | (samples["metric"] == Metric.RETAINED))
    rows, emptied = samples.compress(stays), ~keep[stays]
    rows["count"][emptied] = rows["value"][emptied] = 0
    clip_samples(rows, start, end)
    if any(key == WAITING for key, _ in selection.labels):
        profile = with_same_frames(profile, shows_all_waits=True)
    narrowed = profile.holding(rows, metric)
    # Nothing says which part of a thread's wall time belongs to a function or a label.
    stretches = profile.stretches[threads[profile.stretches["thread"]] & (not selection.picks_work)]
    return with_same_frames(
        profile,
        stretches=stretches_within(stretches, start, end),
        stalls=_stalls(profile, selection, threads, rows, samples),
        requests=_requests(profile, selection, threads, rows),
        memory=_memory(profile, selection, threads),
        collections=_collections(profile, selection, threads),
        samples=narrowed.samples,
        metric=metric,
        other_samples=narrowed.other_samples,
        deopts=list(filter(keeps, profile.deopts)),
    )


def why_empty(whole: Profile, selected: Profile) -> str | None:
    """What to tell a user whose filters left none of a profile's samples, or else None."""
    if len(selected.samples) or not len(whole.showing(selected.metric).samples):
        return None
    samples = whole.all_samples
    samples = samples[samples["metric"] == selected.metric]
    times = np.sort(samples["time_ns"] + sample_spans(samples)) / 1e9
    if selected.metric is Metric.RETAINED:
        held = f"readings from {times[0]:.2f} to {times[-1]:.2f} s, of which the last one counts"
    else:
        held = f"samples from 0 to {times[-1]:.2f} s"
    others = [each.label for each in selected.metrics if len(selected.showing(each).samples)]
    if others and selected.metric is Metric.CPU:
        held += f"; some of --metric {others[0]} pass"
    return f"no sample passes these filters; the profile has {held}"


def with_samples(profile: Profile, samples: NDArray[np.void]) -> Profile:
    return with_same_frames(profile, samples=samples)


def one_metric(profile: Profile, metric: Metric) -> Profile:
    """As `showing`, and far quicker, for a caller that will not choose another afterwards."""
    if metric is profile.metric:
        return profile
    others = profile.other_samples
    rows = profile.holding(others.compress(others["metric"] == metric), metric).samples
    return with_same_frames(profile, samples=rows, metric=metric, other_samples=others[:0])


@per_profile
def event_counts(profile: Profile) -> dict[int, int]:
    """The number of samples of each event that has any, by its index in `event_names`."""
    counts = np.bincount(profile.samples["event"], profile.samples["count"])
    return {event: int(count) for event, count in enumerate(counts) if count}


def one_event(profile: Profile) -> Profile:
    """Only the samples of the first event that has any: amounts of two events do not add up."""
    events = list(event_counts(profile))
    if len(events) < 2:
        return profile
    return with_samples(profile, profile.samples[profile.samples["event"] == events[0]])


def parse_label(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise ValueError(f"{text!r} is no KEY=VALUE such as 'route=GET /users/:id'")
    return key, value


def _serving(profile: Profile, samples: NDArray[np.void], ids: Sequence[int]) -> NDArray[np.bool_]:
    for id_ in ids:
        if not id_ or not ((profile.requests["id"] == id_).any() or id_ in samples["request"]):
            hint = "report --by route lists the slowest"
            if not len(profile.requests):
                hint = "record --async notes requests"
            raise SelectionError(f"the profile has no request {id_}; {hint}")
    return np.isin(samples["request"], ids)


def _stalls(
    profile: Profile,
    selection: Selection,
    threads: NDArray[np.bool_],
    passing: NDArray[np.void],
    samples: NDArray[np.void],
) -> NDArray[np.void]:
    rows = profile.stalls
    in_time = overlapping(rows["time_ns"], rows["span_ns"], *_time_range(profile, selection))
    rows = rows.compress(in_time & threads[rows["thread"]])
    if not selection.picks_work or not len(rows):
        return rows
    if selection.requests:
        # A stall holds up every request of its thread, whichever it works for.
        delays = np.zeros(len(rows), np.bool_)
        for request in profile.requests[np.isin(profile.requests["id"], selection.requests)]:
            start, end = request["time_ns"], request["time_ns"] + request["span_ns"]
            during = overlapping(rows["time_ns"], rows["span_ns"], start, end)
            delays |= during & (rows["thread"] == request["thread"])
        return rows.compress(delays)

    def time_in_stalls(samples: NDArray[np.void]) -> NDArray[np.int64]:
        on_thread = samples[np.isin(samples["metric"], (Metric.CPU, Metric.BLOCKED))]
        return np.array([parts.sum() for _, parts in samples_in_stalls(on_thread, rows)], np.int64)

    # In a busy server, every route has a sample or two in the turn that another one stalls.
    start, end = _time_range(profile, selection)
    in_range = samples.compress(overlapping(samples["time_ns"], sample_spans(samples), start, end))
    clip_samples(in_range, start, end)
    return rows.compress(time_in_stalls(passing) > _PART_IN_A_STALL * time_in_stalls(in_range))


def _requests(
    profile: Profile, selection: Selection, threads: NDArray[np.bool_], passing: NDArray[np.void]
) -> NDArray[np.void]:
    rows = profile.requests
    spans = np.where(rows["count"] == 1, rows["span_ns"], 0)
    keep = overlapping(rows["time_ns"], spans, *_time_range(profile, selection))
    keep &= threads[rows["thread"]]
    if selection.requests:
        keep &= np.isin(rows["id"], selection.requests)
    if selection.labels:
        # A program may set a label in the middle of a request, which then only its samples have.
        has_samples = (rows["id"] != 0) & np.isin(rows["id"], passing["request"])
        keep &= labelled_sets(profile.label_sets, selection.labels)[rows["labels"]] | has_samples
    return rows[keep]


def _memory(profile: Profile, selection: Selection, threads: NDArray[np.bool_]) -> NDArray[np.void]:
    """Resident memory stays while any thread of its process does."""
    rows, (start, end) = profile.memory, _time_range(profile, selection)
    process = np.array([thread.process for thread in profile.threads], np.intp)
    has_chosen = np.isin(process, process[threads])
    chosen = np.where(
        rows["gauge"] == Gauge.RESIDENT, has_chosen[rows["thread"]], threads[rows["thread"]]
    )
    return rows.compress(chosen & (rows["time_ns"] >= start) & (rows["time_ns"] < end))


def _collections(
    profile: Profile, selection: Selection, threads: NDArray[np.bool_]
) -> NDArray[np.void]:
    """Nothing says which function or label a collection was for."""
    rows = profile.collections
    spans = np.where(rows["count"] == 1, rows["span_ns"], 0)
    in_time = overlapping(rows["time_ns"], spans, *_time_range(profile, selection))
    return rows.compress(in_time & threads[rows["thread"]] & (not selection.picks_work))


def _chosen_metric(profile: Profile, selection: Selection) -> Metric:
    metric = profile.metric if selection.metric is None else selection.metric
    # Where threads were watched, a lack of CPU time or of blocked time is itself the measurement.
    is_watched = len(profile.stretches) and metric in (Metric.CPU, Metric.BLOCKED)
    is_measured = is_watched or metric.label in profile.run.hooked_metrics
    if metric is not profile.metric and metric not in profile.metrics and not is_measured:
        held = ", ".join(each.label for each in profile.metrics)
        rest = f"; --metric takes {held}" if held else ", nor any other samples"
        rest += "; record --async measures it" * (metric is Metric.AWAITED)
        rest += "; record --allocations measures it" * (metric.unit is Unit.BYTES)
        raise SelectionError(f"the profile has no {metric.title}{rest}")
    if selection.event is not None and metric is not Metric.CPU:
        raise SelectionError(f"--event is for the metric cpu, and {metric.title} has no events")
    return metric


def _time_range(profile: Profile, selection: Selection) -> tuple[float, float]:
    def times(*moments: Moment | None) -> Iterator[int]:
        for moment in (each for each in moments if each is not None):
            if profile.run.summed:
                raise SelectionError(
                    "the profile's samples are sums, without times; give --since and --until when"
                    " you read the place that it came from"
                )
            if (time_ns := time_of(moment, profile.run)) is None:
                raise SelectionError(
                    "the profile does not tell the date of every sample; give a time since its"
                    " start, such as 1.5s"
                )
            yield time_ns

    return (
        max(times(selection.start_ns, selection.since), default=-np.inf),
        min(times(selection.end_ns, selection.until), default=np.inf),
    )


def labelled_sets(
    label_sets: Sequence[Labels], wanted: Sequence[tuple[str, str]]
) -> NDArray[np.bool_]:
    """For each set of labels, whether it passes."""
    sets = list(map(dict, label_sets))
    by_key: dict[str, NDArray[np.bool_]] = defaultdict(lambda: np.zeros(len(sets), np.bool_))
    for key, pattern in wanted:
        values = [labels.get(key, "") for labels in sets]
        # An exact value wins, since routes may hold a * themselves.
        found = [value == pattern for value in values]
        if not any(found):
            found = [bool(value) and fnmatchcase(value, pattern) for value in values]
        if not any(found):
            known = filter(None, values) if any(values) else (key for each in sets for key in each)
            what = "its values are" if any(values) else "the profile's labels are"
            listed = some_of(map(repr, known), "")
            rest = f"{what} {listed}" if listed else "the profile has no labels"
            raise SelectionError(f"no label matches {f'{key}={pattern}'!r}; {rest}")
        by_key[key] |= found
    passing: NDArray[np.bool_] = np.logical_and.reduce(list(by_key.values()))
    return passing


def _named(profile: Profile, queries: Sequence[str]) -> Callable[[Function], bool]:
    found = {each for query in queries for each in function_index(profile).named(query).functions}
    return found.__contains__


def _chosen(
    what: str, wanted: Sequence[str], tasks: Sequence[tuple[int | None, str | None, str | None]]
) -> NDArray[np.bool_]:
    """`tasks` are ids, names and titles."""
    chosen = np.full(len(tasks), not wanted)
    for pattern in wanted:
        # An exact id or name wins, so that 12 is not also 123, nor node also node-worker.
        found = [pattern in (str(number), name, title) for number, name, title in tasks]
        if not any(found) and not pattern.isdigit():
            found = [matches(pattern, name) or matches(pattern, title) for _, name, title in tasks]
        if not any(found):
            shown = ((number, title or name) for number, name, title in tasks)
            known = (" ".join(repr(part) for part in task if part is not None) for task in shown)
            raise SelectionError(f"no {what} matches {pattern!r}; the profile has {some_of(known)}")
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
    raise SelectionError(
        f"no event is named {name!r}; the profile has {some_of(map(repr, events))}"
    )


def some_of(choices: Iterable[str], if_none: str = "none with an id or a name") -> str:
    distinct = list(dict.fromkeys(filter(None, choices)))
    more = len(distinct) - _CHOICES_SHOWN
    listed = ", ".join(distinct[:_CHOICES_SHOWN]) or if_none
    return f"{listed} and {more} more" if more > 0 else listed
