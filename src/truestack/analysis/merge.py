"""Joins runs, processes or hosts into one profile.

Each sample keeps the time that it stands for, so a run at 99 Hz weighs as much as an equally long
one at 999 Hz. Processes stay apart even where their pids are equal.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from truestack.errors import TruestackError
from truestack.model.builder import ProfileBuilder
from truestack.model.frames import Frame, Function
from truestack.model.profile import MAX_EVENTS, Profile, Run
from truestack.model.source_versions import unversioned

T = TypeVar("T")

# Rates that are measured from the samples' own times never agree exactly.
_RATE_TOLERANCE = 1.05
# What sources call the passing of CPU time, with perf's PMUs and modifiers: cpu_core/cycles/u.
_CLOCK = re.compile(r"(\w+/)?(cpu-clock|task-clock|(cpu-)?cycles|tick|samples)([:/].*)?")
_MIXED_RATES = "joined from runs at different rates: shares go by time, not by number of samples"


def merge(profiles: Sequence[Profile]) -> Profile:
    """One profile with every sample, deopt and source of `profiles`, which are left as they are."""
    if not profiles:
        raise TruestackError("there is no profile to merge")
    if len(profiles) == 1:
        return profiles[0]
    profiles = _on_one_clock(profiles)
    offsets, span_ns = _lay_out(profiles)
    builder = ProfileBuilder(_joint_run([profile.run for profile in profiles], span_ns))
    profiles = [_with_sources_kept(builder, profile) for profile in profiles]
    parts = [_add(builder, *placed) for placed in zip(profiles, offsets, strict=True)]
    for event in range(len(builder.run.events)):
        _reconcile_weights(builder, parts, event)
    for samples in parts:
        builder.add_samples(samples)
    return builder.build(origin_ns=0)


def has_mixed_rates(profile: Profile) -> bool:
    """Whether counting samples would favour one of the runs that were joined."""
    return _MIXED_RATES in profile.run.notes


def measures_time(event: str) -> bool:
    return _CLOCK.fullmatch(event) is not None


def _on_one_clock(profiles: Sequence[Profile]) -> list[Profile]:
    """Gives the commonest name to each run's measure of time, so that those samples add up."""
    clocks = [list(filter(measures_time, profile.run.events)) for profile in profiles]
    uses = Counter(name for names in clocks for name in names)
    joint = max(uses, key=uses.__getitem__, default="")
    renamed = []
    for profile, names in zip(profiles, clocks, strict=True):
        run = profile.run
        if names and joint not in names:
            events = [joint if event == names[0] else event for event in run.events]
            note = f"samples of the event {names[0]} were joined with those of {joint}"
            run = replace(run, events=events, notes=[*run.notes, note])
        renamed.append(replace(profile, run=run))
    return renamed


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


def _length_ns(profile: Profile) -> int:
    last = profile.samples[-1:]
    ends = (last["time_ns"] + last["weight_ns"]).tolist()
    return max([profile.run.wall_ns or 0, *ends, *(deopt.time_ns for deopt in profile.deopts)])


def _joint_run(runs: Sequence[Run], span_ns: int) -> Run:
    events = _distinct(event for run in runs for event in run.events)
    if len(events) > MAX_EVENTS:
        raise TruestackError(
            f"cannot merge {len(events)} kinds of event; the limit is {MAX_EVENTS}"
        )
    warnings = _distinct(warning for run in runs for warning in run.warnings)
    if not set(events).intersection(*(run.events for run in runs)):
        warnings.append(f"the runs sampled different events, which stay apart: {', '.join(events)}")
    logged = sum(run.deopts_logged for run in runs)
    if 0 < logged < len(runs):
        warnings.append(f"deopts were logged in only {logged} of the {len(runs)} runs")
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
        deopts_logged=logged > 0,
        warnings=warnings,
        notes=_distinct(note for run in runs for note in run.notes),
    )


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
    labels = np.array([builder.frame(frame) for frame in profile.frames], np.int32)
    nodes = builder.stacks.graft(profile.stack_parent, profile.stack_frame, labels)
    events = np.array([builder.run.events.index(event) for event in profile.run.events], np.uint8)
    samples = profile.samples.copy()
    samples["time_ns"] += offset_ns
    samples["thread"] += first_thread
    samples["stack"] = nodes[samples["stack"]]
    samples["event"] = events[samples["event"]]
    return samples


def _reconcile_weights(
    builder: ProfileBuilder, parts: Sequence[NDArray[np.void]], event: int
) -> None:
    """Notes differing rates, and keeps samples without a time from weighing nothing."""
    intervals, untimed = [], []
    for samples in parts:
        rows = samples["event"] == event
        if weight := int(samples["weight_ns"][rows].sum()):
            intervals.append(weight / int(samples["count"][rows].sum()))
        elif rows.any():
            untimed.append((samples, rows))
    if not intervals:
        return
    if builder.run.rate_hz is None and max(intervals) > _RATE_TOLERANCE * min(intervals):
        builder.note(_MIXED_RATES)
    assumed_ns = round(sum(intervals) / len(intervals))
    for samples, rows in untimed:
        samples["weight_ns"][rows] = samples["count"][rows].astype(np.int64) * assumed_ns
        builder.warn(
            f"a run does not tell its rate: its samples count as {assumed_ns / 1e6:.3g} ms each,"
            " like those of the others"
        )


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
