"""Joins runs, processes or hosts into one profile.

Each sample keeps the time that it stands for, so a run at 99 Hz weighs as much as an equally long
one at 999 Hz. Processes stay apart even where their pids are equal.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from truestack.analysis import comparison_reasons as reasons
from truestack.analysis.amounts import measure
from truestack.errors import TruestackError
from truestack.model.builder import ProfileBuilder
from truestack.model.frames import Frame, Function
from truestack.model.metrics import Measure, Metric, Unit
from truestack.model.profile import MAX_EVENTS, Profile, Run
from truestack.model.reasons import as_reason
from truestack.model.retitling import retitled
from truestack.model.shapes import add_shapes
from truestack.model.source_versions import unversioned
from truestack.model.tables import TABLES
from truestack.model.wall_time import Quota

T = TypeVar("T")

# Rates that are measured from the samples' own times never agree exactly.
_RATE_TOLERANCE = 1.05


def merge(profiles: Sequence[Profile], *, share_requests: bool = False) -> Profile:
    """One profile with every sample, deopt and source of `profiles`, which are left as they are.

    Requests get new ids, unless the profiles `share_requests`, as windows of one recording do.
    """
    if not profiles:
        raise TruestackError("there is no profile to merge")
    if len(profiles) == 1:
        return profiles[0]
    profiles = _on_one_clock(profiles if share_requests else _with_requests_apart(profiles))
    offsets, span_ns = _lay_out(profiles)
    run = _joint_run([profile.run for profile in profiles], span_ns)
    builder = ProfileBuilder(replace(run, pauses=_pauses(profiles, offsets)))
    profiles = [_with_sources_kept(builder, profile) for profile in profiles]
    # A run that had no source text has the same functions, without their titles.
    titled = (each for profile in profiles for each in profile.functions if each.title)
    titles = {each._replace(title=None): each.label for each in titled}
    profiles = [retitled(profile, titles) for profile in profiles]
    parts = [_add(builder, *placed) for placed in zip(profiles, offsets, strict=True)]
    for event in range(len(builder.run.events)):
        _reconcile_weights(builder, parts, event)
    for samples in parts:
        builder.add_samples(samples)
    return builder.build(origin_ns=0)


def has_mixed_rates(profile: Profile) -> bool:
    """Whether counting samples would favour one of the runs that were joined."""
    codes = (as_reason(note).code for note in profile.run.notes)
    return profile.metric is Metric.CPU and reasons.MIXED_RATES.code in codes


def _with_requests_apart(profiles: Sequence[Profile]) -> list[Profile]:
    columns = {"samples": "request", "other_samples": "request", "requests": "id"}
    renumbered, taken = [], 0
    for profile in profiles:
        used = [getattr(profile, table)[column] for table, column in columns.items()]
        ids = np.unique(np.concatenate([each[each != 0] for each in used]))
        tables = {table: getattr(profile, table).copy() for table in columns if len(ids)}
        for table, rows in tables.items():
            old = rows[columns[table]]
            rows[columns[table]] = np.where(old == 0, 0, taken + 1 + np.searchsorted(ids, old))
        renumbered.append(replace(profile, **tables))
        taken += len(ids)
    return renumbered


def _on_one_clock(profiles: Sequence[Profile]) -> list[Profile]:
    """Gives the commonest name to each run's measure of time, so that those samples add up."""
    clocks = [
        [name for name, each in _measures(profile.run).items() if each.is_clock]
        for profile in profiles
    ]
    uses = Counter(name for names in clocks for name in names)
    joint = max(uses, key=uses.__getitem__, default="")
    renamed = []
    for profile, names in zip(profiles, clocks, strict=True):
        run = profile.run
        if names and joint not in names:
            run = replace(
                run,
                events=[joint if event == names[0] else event for event in run.events],
                measures=run.measures | {joint: _measures(run)[names[0]]},
                notes=[*run.notes, reasons.CLOCKS_JOINED(event=names[0], joint=joint)],
            )
        renamed.append(replace(profile, run=run))
    return renamed


def _measures(run: Run) -> dict[str, Measure]:
    return {name: measure(run, event) for event, name in enumerate(run.events)}


def _lay_out(profiles: Sequence[Profile]) -> tuple[list[int], int]:
    """Where each profile starts on the joint timeline, and that timeline's length.

    Runs that overlapped still do. The pauses between runs are closed, and runs of unknown date
    follow one another at the end.
    """
    starts = {
        index: round(profile.run.started * 1e9)
        for index, profile in enumerate(profiles)
        if profile.run.started is not None
    }
    undated = [index for index in range(len(profiles)) if index not in starts]
    offsets = [0] * len(profiles)
    end = 0
    paused = min(starts.values(), default=0)
    for index in [*sorted(starts, key=starts.__getitem__), *undated]:
        if index in starts:
            paused = max(paused, starts[index] - end)
        offsets[index] = starts[index] - paused if index in starts else end
        end = max(end, offsets[index] + _length_ns(profiles[index]))
    return offsets, end


def _pauses(profiles: Sequence[Profile], offsets: Sequence[int]) -> dict[int, int] | None:
    """The joint run's `pauses`: its own, and those of the runs that were joined before."""
    # For each stretch without a pause: where it starts, how far it lags its date, where it ends.
    stretches = []
    for profile, offset in zip(profiles, offsets, strict=True):
        if profile.run.started is None or profile.run.pauses is None:
            return None
        start, lag = offset, round(profile.run.started * 1e9) - offset
        for time_ns, length_ns in [*sorted(profile.run.pauses.items()), (_length_ns(profile), 0)]:
            stretches.append((start, lag, offset + time_ns))
            start, lag = offset + time_ns, lag + length_ns
    stretches.sort()
    pauses: Counter[int] = Counter()
    reached = 0
    for (_, earlier_lag, earlier_end), (start, lag, _) in pairwise(stretches):
        reached = max(reached, earlier_end)
        if lag < earlier_lag or (lag > earlier_lag and start < reached):
            return None
        pauses[start] += lag - earlier_lag
    return dict(+pauses)


def _length_ns(profile: Profile) -> int:
    ends = profile.all_samples["time_ns"][-1:].tolist()
    if profile.metric is Metric.CPU:
        last = profile.samples[-1:]
        ends += (last["time_ns"] + last["weight_ns"]).tolist()
    if profile.run.wall_ns is None:
        ends += (profile.stretches["time_ns"] + profile.stretches["span_ns"]).tolist()
    return max([profile.run.wall_ns or 0, *ends, *(deopt.time_ns for deopt in profile.deopts)])


def _joint_run(runs: Sequence[Run], span_ns: int) -> Run:
    events = _distinct(event for run in runs for event in run.events)
    if len(events) > MAX_EVENTS:
        raise TruestackError(
            f"cannot merge {len(events)} kinds of event; the limit is {MAX_EVENTS}"
        )
    warnings = _distinct(warning for run in runs for warning in run.warnings)
    if not set(events).intersection(*(run.events for run in runs)):
        warnings.append(reasons.events_apart(events=tuple(events)))
    logged = sum(run.deopts_logged for run in runs)
    if 0 < logged < len(runs):
        warnings.append(reasons.SOME_DEOPTS_LOGGED(logged=logged, runs=len(runs)))
    # Where one run has times for an event, `_reconcile_weights` gives them to the others.
    declared = (each for run in runs for each in _measures(run).items())
    measures = dict(sorted(declared, key=lambda each: each[1].unit is not Unit.COUNT))
    cpu_times = [run.cpu_ns for run in runs if run.cpu_ns is not None]
    return Run(
        sampler="+".join(_distinct(name for run in runs for name in run.sampler.split("+"))),
        command=_agreed([run.command for run in runs]) or [],
        rate_hz=_agreed([run.rate_hz for run in runs]),
        started=min((run.started for run in runs if run.started is not None), default=None),
        wall_ns=None if any(run.wall_ns is None for run in runs) else span_ns,
        cpu_ns=sum(cpu_times) if len(cpu_times) == len(runs) else None,
        exit_status=_agreed([run.exit_status for run in runs]),
        lost=sum(run.lost for run in runs),
        throttled=sum(run.throttled for run in runs),
        events=events,
        measures=measures,
        deopts_logged=logged > 0,
        warnings=warnings,
        notes=_distinct(note for run in runs for note in run.notes),
        loops_watched=all(run.loops_watched for run in runs),
        hooked_metrics=[
            each for each in runs[0].hooked_metrics if all(each in x.hooked_metrics for x in runs)
        ],
        summed=any(run.summed for run in runs),
        quota=_joint_quota([run.quota for run in runs if run.quota]),
    )


def _joint_quota(quotas: Sequence[Quota]) -> Quota | None:
    """The limit that held the runs back the most, with all the time for which it did."""
    throttled: Counter[float] = Counter()
    for quota in quotas:
        throttled[quota.cpus] += quota.throttled_ns
    return Quota(*throttled.most_common(1)[0]) if quotas else None


def _add(builder: ProfileBuilder, profile: Profile, offset_ns: int) -> NDArray[np.void]:
    """Adds all but the samples, and returns those, renumbered."""
    first_process, first_thread = len(builder.processes), len(builder.threads)
    builder.processes += profile.processes
    builder.threads += [
        thread._replace(process=thread.process + first_process) for thread in profile.threads
    ]
    builder.deopts += [
        each._replace(time_ns=each.time_ns + offset_ns, process=each.process + first_process)
        for each in profile.deopts
    ]
    builder.compilations += [
        each._replace(time_ns=each.time_ns + offset_ns, process=each.process + first_process)
        for each in profile.compilations
    ]
    add_shapes(builder.shapes, profile.shapes)
    frames = np.array([builder.frame(frame) for frame in profile.frames], np.int32)
    nodes = builder.stacks.graft(profile.stack_parent, profile.stack_frame, frames)
    events = np.array([builder.run.events.index(event) for event in profile.run.events], np.uint8)
    labels = np.array([builder.labels(dict(each)) for each in profile.label_sets], np.int32)
    for table in TABLES:
        rows = getattr(profile, table).copy()
        rows["time_ns"] += offset_ns
        rows["thread"] += first_thread
        if table == "requests":
            rows["labels"] = labels[rows["labels"]]
        builder.tables[table].append(rows)
    samples = profile.all_samples.copy()
    samples["time_ns"] += offset_ns
    samples["thread"] += first_thread
    samples["stack"] = nodes[samples["stack"]]
    samples["event"] = events[samples["event"]] * (samples["metric"] == Metric.CPU)
    samples["labels"] = labels[samples["labels"]]
    return samples


def _reconcile_weights(
    builder: ProfileBuilder, parts: Sequence[NDArray[np.void]], event: int
) -> None:
    """Notes differing rates, and keeps samples without a time from weighing nothing."""
    intervals, untimed = [], []
    for samples in parts:
        rows = (samples["event"] == event) & (samples["metric"] == Metric.CPU)
        if weight := int(samples["weight_ns"][rows].sum()):
            intervals.append(weight / int(samples["count"][rows].sum()))
        elif rows.any():
            untimed.append((samples, rows))
    if not intervals:
        return
    if builder.run.rate_hz is None and max(intervals) > _RATE_TOLERANCE * min(intervals):
        builder.note(reasons.MIXED_RATES)
    assumed_ns = round(sum(intervals) / len(intervals))
    for samples, rows in untimed:
        samples["weight_ns"][rows] = samples["count"][rows].astype(np.int64) * assumed_ns
        builder.warn(reasons.RATE_ASSUMED(ms=assumed_ns / 1e6))


def _with_sources_kept(builder: ProfileBuilder, profile: Profile) -> Profile:
    """Saves a run's texts, and renames each file for which an earlier run had another."""
    names = {
        file: builder.texts.keep(unversioned(file), text) for file, text in profile.sources.items()
    }
    if all(old == new for old, new in names.items()):
        return profile

    def renamed(function: Function) -> Function:
        return function._replace(file=names.get(function.file or "", function.file))

    def moved(frames: Iterable[Frame]) -> list[Frame]:
        return [frame._replace(function=renamed(frame.function)) for frame in frames]

    return replace(
        profile,
        frames=moved(profile.frames),
        shapes={
            spot._replace(file=names.get(spot.file, spot.file)): seen
            for spot, seen in profile.shapes.items()
        },
        deopts=[
            each._replace(function=renamed(each.function), stack=tuple(moved(each.stack)))
            for each in profile.deopts
        ],
        compilations=[
            each._replace(function=renamed(each.function)) for each in profile.compilations
        ],
    )


def _distinct(values: Iterable[T]) -> list[T]:
    return list(dict.fromkeys(values))


def _agreed(values: Sequence[T]) -> T | None:
    return values[0] if all(value == values[0] for value in values) else None
