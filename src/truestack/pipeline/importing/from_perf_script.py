"""Imports the text of `perf script`."""

import re
from dataclasses import replace
from functools import lru_cache

import numpy as np

from truestack.errors import FormatError
from truestack.formats.input import Input
from truestack.formats.perf_event_names import measure_of
from truestack.formats.perf_script import PerfScriptReader, Place, Sample, Task
from truestack.model.builder import ProfileBuilder
from truestack.model.frames import UNKNOWN, Frame
from truestack.model.metrics import Metric
from truestack.model.profile import MAX_EVENTS, End, Process, Profile, Run, Thread
from truestack.pipeline.importing import import_reasons as reasons
from truestack.pipeline.importing.named_stacks import MAX_DEPTH, starts_at_entry
from truestack.pipeline.importing.off_cpu import with_blocked_time
from truestack.pipeline.importing.perf_run import profiled_command, span_ns
from truestack.pipeline.importing.printed_names import KERNEL_BINARY, jit_frame, native_frame
from truestack.symbols.kernel import KERNEL, kernel_frame
from truestack.symbols.native import unknown_frame

_CACHED_STACKS = 1 << 15
# The `event` of a wait without a time, until it has been given one.
_SUM = 1
_JIT_BINARY = re.compile(r"/perf-\d+\.map$|/jitted-\d+-\d+\.so$|^\[JIT\]")
_JAVA_METHOD = re.compile(r"L[\w$/]+;")
_KERNEL_SPACE = range(0xFFFF << 48, 2**64 - 4096)
_CLOCKS = ("cpu-clock", "task-clock")
_FREQUENCY = re.compile(r"name = (\S+),.* sample_freq \}? ?= (\d{1,9}),.*\bfreq = 1")


def import_perf_script(source: Input) -> Profile:
    builder = ProfileBuilder(Run("perf script", events=[], notes=[reasons.SCRIPT_LIMITS]))
    reader = PerfScriptReader()
    conversion = _Conversion(builder, reader.header)
    for sample in reader.samples(source.text()):
        conversion.add(sample)
    run = builder.run
    run.events = [event or "samples" for event in conversion.events] or ["samples"]
    run.command = profiled_command(reader.header.get("cmdline", [""])[0].split())
    run.lost = reader.lost
    if reader.is_cut:
        builder.warn(reasons.SCRIPT_CUT_SHORT(file=source.name))
    elif reader.skipped:
        builder.warn(reasons.SCRIPT_STRAY_LINES(file=source.name, count=reader.skipped))
    if any(process.pid is None for process in builder.processes):
        builder.note(reasons.SCRIPT_NO_PIDS)
    samples = builder.all_samples()
    if len(samples) and (samples["end"] == End.NO_STACK).all():
        builder.note(reasons.SCRIPT_NO_STACKS)
    # An event has times where the header gives its rate, or the text a clock's periods.
    on_cpu = samples[samples["metric"] == Metric.CPU]
    timed = set(np.unique(on_cpu["event"][on_cpu["weight_ns"] > 0]).tolist())
    run.measures = {name: measure_of(name, timed=i in timed) for i, name in enumerate(run.events)}
    run.wall_ns = span_ns(on_cpu)
    profile = builder.build()
    if Metric.BLOCKED not in profile.metrics:
        return profile
    rows = profile.all_samples
    is_wait, is_sum = rows["metric"] == Metric.BLOCKED, rows["event"] == _SUM
    return with_blocked_time(replace(profile, samples=rows), is_wait & ~is_sum, is_wait & is_sum)


class _Conversion:
    def __init__(self, builder: ProfileBuilder, header: dict[str, list[str]]) -> None:
        # For each event: its index, and the time between its samples if the header tells it.
        self.events: dict[str | None, tuple[int, int]] = {}
        self._builder = builder
        self._header = header
        self._threads: dict[Task, int] = {}
        self._processes: dict[int | None, int] = {}
        self._stack = lru_cache(_CACHED_STACKS)(self._new_stack)
        self._frame = lru_cache(4 * _CACHED_STACKS)(_frame)

    def add(self, sample: Sample) -> None:
        metric = Metric.BLOCKED if sample.is_off_cpu else Metric.CPU
        if sample.is_off_cpu:
            event, weight_ns = _SUM if sample.time_ns is None else 0, sample.period or 0
        else:
            if sample.event not in self.events:
                self._add_event(sample.event)
            event, weight_ns = self.events[sample.event]
            if sample.period and sample.event and sample.event.startswith(_CLOCKS):
                weight_ns = sample.period
        if sample.task not in self._threads:
            self._add_thread(sample.task)
        stack, end = self._stack(tuple(sample.places), sample.has_chain)
        thread = self._threads[sample.task]
        self._builder.add_sample(
            sample.time_ns or 0, weight_ns, thread, stack, event=event, end=end, metric=metric
        )

    def _add_event(self, name: str | None) -> None:
        if len(self.events) == MAX_EVENTS:
            raise FormatError(f"it has more than the limit of {MAX_EVENTS} kinds of event")
        described = filter(None, map(_FREQUENCY.search, self._header.get("event", [])))
        rate = next((int(each[2]) for each in described if name in (None, each[1])), 0)
        self._builder.run.rate_hz = self._builder.run.rate_hz or rate or None
        self.events[name] = len(self.events), rate and 10**9 // rate

    def _add_thread(self, task: Task) -> None:
        builder = self._builder
        if task.pid not in self._processes:
            host = self._header.get("hostname", [""])[0] or None
            self._processes[task.pid] = builder.add_process(Process(task.pid, task.name, host))
        process = self._processes[task.pid]
        if task.pid is not None and task.pid == task.tid:
            builder.processes[process] = builder.processes[process]._replace(name=task.name)
        self._threads[task] = builder.add_thread(Thread(process, task.tid, task.name))

    def _new_stack(self, places: tuple[Place, ...], has_chain: bool) -> tuple[int, End]:
        if len(places) > MAX_DEPTH:
            raise FormatError(f"a stack is deeper than the limit of {MAX_DEPTH:,} frames")
        frames = [self._frame(place) for place in _root_first(places)]
        if not has_chain:
            return self._builder.stack(frames, End.NO_STACK), End.NO_STACK
        if not starts_at_entry(frames):
            return self._builder.stack(frames, End.NOT_RECORDED), End.NOT_RECORDED
        # Past a thread's entry, a frame-pointer walk finds one more address, which is junk.
        first = frames[0].function
        is_junk = first.name == UNKNOWN and first.module in (None, KERNEL)
        return self._builder.stack(frames[is_junk:]), End.ROOT


def _root_first(places: tuple[Place, ...]) -> list[Place]:
    """perf prints `(inlined)` where the binary would be, at times for the outer function too."""
    ordered: list[Place] = []
    for place in reversed(places):
        if place.inlined and ordered and ordered[-1].address == place.address:
            place = place._replace(binary=ordered[-1].binary)
        elif place.inlined:
            place = place._replace(inlined=False)
        # perf's unwinder ends a stack that it cannot finish with 0 or -1.
        if ordered or place.address not in (0, 2**64 - 1) or place.symbol not in (None, UNKNOWN):
            ordered += _with_inlined_java(place)
    return ordered


def _with_inlined_java(place: Place) -> list[Place]:
    """perf-map-agent names code `La/B;::outer->La/C;::inlined`."""
    if not (place.symbol and "->" in place.symbol and _JAVA_METHOD.match(place.symbol)):
        return [place]
    outer, *inlined = place.symbol.split("->")
    return [
        place._replace(symbol=outer),
        *(place._replace(symbol=name, inlined=True) for name in inlined),
    ]


def _frame(place: Place) -> Frame:
    symbol = None if place.symbol == UNKNOWN else place.symbol
    binary = None if place.binary in (UNKNOWN, "unknown") else place.binary
    if binary and _JIT_BINARY.search(binary):
        frame = jit_frame(symbol or UNKNOWN)
    elif place.address in _KERNEL_SPACE or (binary and KERNEL_BINARY.search(binary)):
        is_module = binary and not binary.startswith("[kernel")
        frame = kernel_frame(symbol or UNKNOWN, binary if binary and is_module else KERNEL)
    elif symbol is None and binary and place.address < 2**32:
        frame = unknown_frame(binary, place.address)
    elif binary is None and symbol and (known := jit_frame(symbol)).function.file:
        frame = known
    else:
        frame = native_frame(symbol or UNKNOWN, binary)
    if place.file and frame.function.file in (None, binary):
        frame = frame._replace(function=frame.function._replace(file=place.file))
    return frame._replace(line=place.line, inlined=place.inlined)
