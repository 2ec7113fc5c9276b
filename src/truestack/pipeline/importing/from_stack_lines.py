"""Imports our own export as JSON lines."""

from collections import defaultdict
from functools import cache

import numpy as np

from truestack.errors import FormatError
from truestack.formats.input import Input
from truestack.formats.stack_lines import LineFrame, StackLinesReader
from truestack.model.frames import TRUNCATED, Frame, Function, Kind, Owner, marker
from truestack.model.metrics import METRICS, Metric, Unit
from truestack.model.packages import in_package
from truestack.model.profile import SAMPLE, End, Process, Profile, Run
from truestack.model.reasons import FREE_TEXT, Reason
from truestack.model.reasons_catalog import from_sentence
from truestack.pipeline.importing import import_reasons as reasons
from truestack.pipeline.importing.named_stacks import ENDS, MARKERS, MAX_DEPTH
from truestack.pipeline.importing.placed_names import placed_frame
from truestack.pipeline.importing.quantities import Measurements, Quantity
from truestack.runtimes.v8.owners import builtin


def import_stack_lines(source: Input) -> Profile:
    made = Measurements(Run("jsonl", notes=[reasons.JSONL_LIMITS]), source.name)
    builder, reader = made.builder, StackLinesReader()
    frame_of = cache(_frame)
    found: dict[Quantity, list[tuple[int, int, int, int, int, float]]] = defaultdict(list)
    for line in reader.lines(source.text()):
        if len(line.frames) > MAX_DEPTH:
            raise FormatError(f"a stack is deeper than the limit of {MAX_DEPTH:,} frames")
        frames = list(map(frame_of, line.frames))
        end = ENDS.get(line.end, End.NOT_RECORDED)
        if is_marked := frames[:1] == [TRUNCATED]:
            del frames[0]
        if end is End.ROOT and (is_marked or not frames):
            end = End.NOT_RECORDED
        value = (line.weight_ms or 0) * 1e6 if line.bytes is None else line.bytes
        metric = METRICS.get(line.event, Metric.CPU)
        unit = metric.unit if metric else Unit.NANOSECONDS if value else Unit.COUNT
        process = Process(line.pid, None, line.host, line.process_title)
        thread = made.thread(process, line.tid, line.thread, line.thread_title)
        place = thread, builder.stack(frames, end), end, builder.labels(line.labels)
        found[Quantity(line.event, unit)].append((*place, line.count, value))
    if reader.skipped:
        builder.warn(reasons.FOLDED_STRAY_LINES(file=source.name, count=reader.skipped))
    # An event with times may have a stack whose samples took none.
    for name, unit in list(found):
        if unit is Unit.COUNT and (timed := Quantity(name, Unit.NANOSECONDS)) in found:
            found[timed] += found.pop(Quantity(name, unit))
    for quantity, listed in found.items():
        rows = np.zeros(len(listed), SAMPLE)
        *places, counts, values = np.array(listed, np.float64).T
        rows["thread"], rows["stack"], rows["end"], rows["labels"] = places
        made.add(quantity, rows, counts, values)
    return made.build()


def _frame(told: LineFrame) -> Frame:
    function = _function(told)._replace(name=told.name, title=told.title)
    if told.package and function.kind is not Kind.NATIVE:
        function = function._replace(owner=Owner.DEPENDENCY)
    doubt = _doubt(told.unsure, told.unsure_code) if told.unsure else None
    function = in_package(function, told.package)
    return Frame(function, told.line, told.column, told.tier, told.inlined, doubt, told.awaits)


def _doubt(text: str, code: str | None) -> Reason:
    """The export has a doubt's words and its code, without the arguments."""
    known = from_sentence(text)
    return known if known.code == code else Reason(text, code or FREE_TEXT)


def _function(told: LineFrame) -> Function:
    """The export has no owners, so they are worked out again."""
    if told.kind is Kind.MARKER:
        return MARKERS.get(told.name, marker(told.name)).function
    if told.kind is Kind.BUILTIN:
        return builtin(told.name)
    guess = placed_frame(told.name, told.file).function
    if guess.kind is told.kind:
        return guess
    owners = {Kind.KERNEL: Owner.KERNEL, Kind.NATIVE: Owner.NATIVE, Kind.REGEXP: Owner.RUNTIME}
    return Function(told.name, told.kind, owners.get(told.kind, Owner.OWN), told.file)
