"""Imports a perf.data, through the pipeline that live samples take."""

import time
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from truestack.errors import FormatError
from truestack.formats import perf_data_reasons as reasons
from truestack.formats.input import Input
from truestack.formats.perf_data import Event, PerfData
from truestack.formats.perf_data_features import Feature
from truestack.formats.perf_event_names import OFF_CPU, measure_of
from truestack.formats.perf_records import SampleField
from truestack.model.builder import ProfileBuilder
from truestack.model.events import END_OF_TIME, Batch, Named
from truestack.model.frames import Kind
from truestack.model.profile import MAX_EVENTS, Profile, Run
from truestack.pipeline.importing.given_files import GivenFiles
from truestack.pipeline.importing.injected import Injections
from truestack.pipeline.importing.off_cpu import OffCpu, with_blocked_time
from truestack.pipeline.importing.perf_run import profiled_command, span_ns
from truestack.pipeline.importing.recorded_machine import RecordedMachine
from truestack.pipeline.recorded_target import SideFiles
from truestack.pipeline.replay import Replay
from truestack.runtimes.runtime import JITDUMP_PATH

_SUMS = f"{OFF_CPU}, summed"


def import_perf_data(source: Input, side_files: GivenFiles) -> Profile:
    """Adds to `side_files.used` the files that the recording needed."""
    data = PerfData(source.file())
    machine = RecordedMachine(data, source.path)
    builder = ProfileBuilder(Run("perf.data", profiled_command(data.command_line)))
    files = SideFiles(side_files, source.path.parent)
    replay = Replay(
        builder,
        machine.arch,
        files.target,
        machine.kernel_frame,
        build_ids=data.build_ids,
        monotonic=data.clock_id == time.CLOCK_MONOTONIC,
        hostname=data.hostname,
    )
    injections = Injections(files)
    events = _SampledEvents(data.events)
    first_time = END_OF_TIME
    off_cpu = OffCpu(data)
    for sums in off_cpu.sums(events.summed):
        events.number(sums)
        replay.feed(sums)
    # No record names the idle task.
    unnamed = (
        [Named(0, 0, 0, "swapper")] if data.events[0].attr.sample_type & SampleField.TID else []
    )
    for batch in data.batches():
        rows = batch.samples.rows
        first_time = int(rows["time"].min(initial=first_time))
        if not machine.can_unwind:
            rows["registers_offset"] = -1
        off_cpu.mend(rows)
        events.number(batch)
        replay.feed(
            batch._replace(
                events=[*unnamed, *map(machine.checked, injections.undone(batch.events))]
            )
        )
        unnamed = []
    profile = replay.finish(None if first_time == END_OF_TIME else first_time)

    run = profile.run
    is_single, is_sum = events.waits(profile)
    sampled = events.in_recorded_order(profile)
    run.events = [event.name for event in sampled]
    run.measures = {
        event.name: measure_of(event.name, timed=event.attr.is_clock or event.attr.interval_ns > 0)
        for event in sampled
    }
    if interval_ns := sampled[0].attr.interval_ns:
        run.rate_hz = round(1e9 / interval_ns, 2)
    run.wall_ns = span_ns(profile.samples[~(is_single | is_sum)])
    if data.wall_clock and first_time != END_OF_TIME:
        since_epoch_ns, sample_time_ns = data.wall_clock
        run.started = (since_epoch_ns + first_time - sample_time_ns) / 1e9
    profile = with_blocked_time(profile, is_single, is_sum, off_cpu.pids_of_several_programs)
    if data.damage:
        run.warnings.insert(0, reasons.DAMAGED(file=source.name, damage=data.damage))
    elif not len(profile.all_samples):
        builder.warn(reasons.EMPTY(file=source.name))
    side_files.used |= files.used
    for path, cause in list(files.unreadable.items())[:1]:
        others = len(files.unreadable) - 1
        builder.warn(reasons.side_file_unopened(path=str(path), cause=cause, others=others))
    _note_what_is_missing(builder, data, sampled[0], machine)
    if any(frame.function.kind is Kind.JS for frame in builder.frames):
        _note_node_flags(builder, sampled[0], files)
    return profile


class _SampledEvents:
    """Numbers only the events that have samples: perf adds dummies, and a wildcard hundreds."""

    def __init__(self, events: Sequence[Event]) -> None:
        self._events = events
        # The index that sums of waits get, to tell them from single ones.
        self.summed = len(events)
        self._names = [OFF_CPU if event.is_off_cpu else event.name for event in events] + [_SUMS]
        self._numbers: dict[str, int] = {}

    def number(self, batch: Batch) -> None:
        column = batch.samples.rows["event"]
        present, positions = np.unique(column, return_inverse=True)
        names = [self._names[index] for index in present]
        numbers = [self._numbers.setdefault(name, len(self._numbers)) for name in names]
        if len(self._numbers) > MAX_EVENTS:
            raise FormatError(f"it has more than the limit of {MAX_EVENTS} kinds of event")
        column[:] = np.array(numbers, column.dtype)[positions]

    def waits(self, profile: Profile) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which samples are single waits of `--off-cpu`, and which are sums."""
        column = profile.samples["event"].astype(np.int32)
        return column == self._numbers.get(OFF_CPU, -1), column == self._numbers.get(_SUMS, -1)

    def in_recorded_order(self, profile: Profile) -> list[Event]:
        """Renumbers the samples so that the event which the user named first is the main one."""
        others = [event for event in self._events if not event.is_off_cpu]
        sampled = {event.name: event for event in others if event.name in self._numbers}
        ranks = np.zeros(len(self._numbers), np.uint8)
        ranks[[self._numbers[name] for name in sampled]] = range(len(sampled))
        profile.samples["event"] = ranks[profile.samples["event"]]
        return list(sampled.values()) or (others or [*self._events])[:1]


def _note_what_is_missing(
    builder: ProfileBuilder, data: PerfData, event: Event, machine: RecordedMachine
) -> None:
    fields = event.attr.sample_type
    if not fields & SampleField.CALLCHAIN:
        builder.note(reasons.NO_STACKS)
    elif not fields & SampleField.STACK_USER:
        builder.note(reasons.FRAME_POINTERS)
    elif not machine.can_unwind:
        builder.warn(reasons.FOREIGN_COPIES(architecture=data.architecture))
    else:
        builder.note(reasons.COPY_SIZE(size=event.attr.sample_stack_user))
    if not event.attr.interval_ns:
        builder.note(reasons.UNTIMED(event=event.name))
    if Feature.AUXTRACE in data.features:
        builder.note(reasons.TRACE_SKIPPED)
    if machine.has_unnamed_kernel:
        builder.note(reasons.KERNEL_UNNAMED)
    if machine.doubted & {frame.function.module for frame in builder.frames}:
        builder.note(reasons.NO_BUILD_ID)


def _note_node_flags(builder: ProfileBuilder, event: Event, files: SideFiles) -> None:
    fields = event.attr.sample_type
    if not fields & SampleField.CALLCHAIN:
        return
    if not fields & SampleField.STACK_USER:
        builder.note(reasons.INTERPRETER_UNNAMED)
    if not any(JITDUMP_PATH.search(str(path)) for path in files.used):
        builder.note(reasons.NO_JITDUMP)
