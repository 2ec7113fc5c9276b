"""Imports a perf.data, through the pipeline that live samples take."""

import gc
import os
import resource
import time
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from truestack.errors import FormatError
from truestack.formats.input import Input
from truestack.formats.perf_data import Event, PerfData
from truestack.formats.perf_data_features import Feature
from truestack.formats.perf_event_names import measure_of
from truestack.formats.perf_records import SampleField
from truestack.model.builder import ProfileBuilder
from truestack.model.events import END_OF_TIME, Batch, Named
from truestack.model.frames import Kind
from truestack.model.profile import MAX_EVENTS, Profile, Run
from truestack.pipeline.importing.given_files import GivenFiles
from truestack.pipeline.importing.injected import Injections
from truestack.pipeline.importing.perf_run import profiled_command, span_ns
from truestack.pipeline.importing.recorded_machine import RecordedMachine
from truestack.pipeline.recorded_target import SideFiles
from truestack.pipeline.replay import Replay
from truestack.runtimes.runtime import JITDUMP_PATH


def import_perf_data(source: Input, side_files: GivenFiles) -> Profile:
    """Adds to `side_files.used` the files that the recording needed."""
    _free_descriptors()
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
    # No record names the idle task.
    unnamed = (
        [Named(0, 0, 0, "swapper")] if data.events[0].attr.sample_type & SampleField.TID else []
    )
    for batch in data.batches():
        rows = batch.samples.rows
        first_time = int(rows["time"].min(initial=first_time))
        if not machine.can_unwind:
            rows["registers_offset"] = -1
        events.number(batch)
        replay.feed(
            batch._replace(
                events=[*unnamed, *map(machine.checked, injections.undone(batch.events))]
            )
        )
        unnamed = []
    profile = replay.finish(None if first_time == END_OF_TIME else first_time)

    run = profile.run
    sampled = events.in_recorded_order(profile)
    run.events = [event.name for event in sampled]
    run.measures = {
        event.name: measure_of(event.name, timed=event.attr.is_clock or event.attr.interval_ns > 0)
        for event in sampled
    }
    if interval_ns := sampled[0].attr.interval_ns:
        run.rate_hz = round(1e9 / interval_ns, 2)
    run.wall_ns = span_ns(profile.samples)
    if data.wall_clock and len(profile.samples):
        since_epoch_ns, sample_time_ns = data.wall_clock
        run.started = (since_epoch_ns + first_time - sample_time_ns) / 1e9
    if data.damage:
        run.warnings.insert(0, f"{source.name} {data.damage}; its whole records were read.")
    elif not len(profile.samples):
        builder.warn(f"{source.name} holds no samples, as after `perf stat` or a very short run.")
    side_files.used |= files.used
    for path, cause in list(files.unreadable.items())[:1]:
        more = f" (and likewise for {n:,} more)" if (n := len(files.unreadable) - 1) else ""
        builder.warn(f"{path} names no code, as it could not be opened: {cause}{more}.")
    _note_what_is_missing(builder, data, sampled[0], machine)
    if any(frame.function.kind is Kind.JS for frame in builder.frames):
        _note_node_flags(builder, sampled[0], files)
    return profile


def _free_descriptors() -> None:
    """The binaries of earlier recordings stay open until their cycles are collected."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    with suppress(OSError):
        if len(os.listdir("/proc/self/fd")) < limit / 4:
            return
    gc.collect()


class _SampledEvents:
    """Numbers only the events that have samples: perf adds dummies, and a wildcard hundreds."""

    def __init__(self, events: Sequence[Event]) -> None:
        self._events = events
        self._numbers: dict[str, int] = {}

    def number(self, batch: Batch) -> None:
        column = batch.samples.rows["event"]
        present, positions = np.unique(column, return_inverse=True)
        names = [self._events[index].name for index in present]
        numbers = [self._numbers.setdefault(name, len(self._numbers)) for name in names]
        if len(self._numbers) > MAX_EVENTS:
            raise FormatError(f"it has more than the limit of {MAX_EVENTS} kinds of event")
        column[:] = np.array(numbers, column.dtype)[positions]

    def in_recorded_order(self, profile: Profile) -> list[Event]:
        """Renumbers the samples so that the event which the user named first is the main one."""
        sampled = {event.name: event for event in self._events if event.name in self._numbers}
        ranks = np.argsort([self._numbers[name] for name in sampled])
        profile.samples["event"] = ranks[profile.samples["event"]]
        return list(sampled.values()) or [self._events[0]]


def _note_what_is_missing(
    builder: ProfileBuilder, data: PerfData, event: Event, machine: RecordedMachine
) -> None:
    fields = event.attr.sample_type
    remedy = "`perf record -k mono --call-graph dwarf,32768` lets truestack unwind them"
    if not fields & SampleField.CALLCHAIN:
        builder.note(f"The samples have no call stacks; {remedy}.")
    elif not fields & SampleField.STACK_USER:
        builder.note(
            f"The stacks follow frame pointers, and so skip callers in code without them; {remedy}."
        )
    elif not machine.can_unwind:
        builder.warn(f"Stack copies from {data.architecture} cannot be unwound; use `perf script`.")
    else:
        builder.note(
            f"perf copied at most {event.attr.sample_stack_user:,} bytes of each stack, and cannot"
            " copy more than `--call-graph dwarf,65528`; deeper stacks are under (truncated)."
        )
    if not event.attr.interval_ns:
        builder.note(
            f"Samples of {event.name} stand for no known time; `perf record -F` gives one."
        )
    if Feature.AUXTRACE in data.features:
        builder.note("The hardware trace was skipped; `perf inject --itrace` makes samples of it.")
    if machine.has_unnamed_kernel:
        builder.note(
            "Kernel frames have no names: that takes the kernel that ran, and its addresses in"
            " /proc/kallsyms."
        )
    if machine.doubted & {frame.function.module for frame in builder.frames}:
        builder.note(
            "A binary without a recorded build id is used only if it is the same file, and older"
            " than the recording; `perf record --buildid-mmap` records every id."
        )


def _note_node_flags(builder: ProfileBuilder, event: Event, files: SideFiles) -> None:
    fields = event.attr.sample_type
    if not fields & SampleField.CALLCHAIN:
        return
    if not fields & SampleField.STACK_USER:
        builder.note(
            "Frame pointers name interpreted JavaScript only if Node runs with"
            " --interpreted-frames-native-stack; without, it is (unresolved function)."
        )
    if not any(JITDUMP_PATH.search(str(path)) for path in files.used):
        builder.note(
            "Without a jitdump, the callers of compiled JavaScript are unsure: add --perf-prof."
        )
