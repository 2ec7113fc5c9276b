"""Imports a pprof profile."""

from array import array
from collections import defaultdict
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.errors import FormatError
from truestack.formats.input import Input
from truestack.formats.mapped_file import contents_of
from truestack.formats.pprof import PprofFile
from truestack.model.builder import ProfileBuilder
from truestack.model.frames import UNRESOLVED, Frame, Kind
from truestack.model.metrics import ROUTE, Metric, Unit
from truestack.model.profile import MAX_EVENTS, SAMPLE, End, Process, Profile, Run
from truestack.model.reasons_catalog import from_sentence
from truestack.model.stack_tree import StackTree
from truestack.pipeline.importing import import_reasons as reasons
from truestack.pipeline.importing.listed_stacks import depths_of, place_stacks
from truestack.pipeline.importing.named_stacks import ENDS, MAX_DEPTH
from truestack.pipeline.importing.pprof_frames import Locations, Writer
from truestack.pipeline.importing.pprof_types import Series, series_of
from truestack.pipeline.importing.quantities import Measurements, unit_named

_OUR_KEYS = ("thread", "tid", "process", "pid", "thread_title", "process_title", "host")
_THREAD_NAMES = ("thread", "thread name", "thread_name")
_THREAD_IDS = ("tid", "os thread id", "thread native id")
# Datadog's: when the sample was taken, and the route.
_TIME, _ENDPOINT = "end_timestamp_ns", "trace endpoint"
_COMMENTS = 50
_CACHED_LABELS = 1 << 16

# A label's key, text, number and unit.
_Label = tuple[int, int, int, int]


class _Context(NamedTuple):
    """What a sample's labels say."""

    thread: int
    labels: int
    # Only our export has these.
    end: End | None
    is_unsure: bool


def import_pprof(source: Input) -> Profile:
    path = source.file()
    with path.open("rb") as opened:
        file = PprofFile(contents_of(opened.fileno(), path.stat().st_size))
    tables = file.tables
    if len(tables.sample_type) > 2 * MAX_EVENTS:
        raise FormatError(f"it has more than the limit of {MAX_EVENTS} kinds of event")
    types = [_type(file, each) for each in tables.sample_type]
    if not (series := series_of(types)):
        raise FormatError("it is a pprof profile that is cut short before its names and units")
    made = Measurements(Run("pprof"), source.name)
    samples = _Samples(file, made)
    is_memory = any(each.quantity.unit is Unit.BYTES for each in series)
    locations = Locations(file, is_ours=samples.are_ours, is_memory=is_memory)
    rows = samples.placed(locations, is_cpu=series[0].quantity.name == "cpu-clock")

    run, period = made.builder.run, _period(file)
    values = np.array(samples.values, np.int64).reshape(len(rows), len(types))
    usable = [x for x in series if not any((values[:, at] < 0).any() for at in _places(x))]
    if not usable:
        raise FormatError("it has negative amounts, as a difference of two profiles does")
    for each in series:
        if each in usable:
            _add(made, each, rows, values, period[1] if period[0] is Unit.BYTES else 0)
        else:
            made.builder.warn(reasons.PPROF_NEGATIVE(file=source.name, type=each.quantity.name))
    if 0 < tables.time_nanos < 2**62:
        run.started = tables.time_nanos / 1e9
    run.wall_ns = tables.duration_nanos if tables.duration_nanos > 0 else None
    if period[0] is Unit.NANOSECONDS and period[1] > 1 and run.events:
        run.rate_hz = round(1e9 / period[1], 2) or None
    for declared in (types[x.counted] for x in usable if x.value is None and x.counted is not None):
        if declared and declared[1] != Unit.COUNT:
            made.builder.note(reasons.PPROF_COUNTED(type=declared[0], unit=declared[1]))
    _remark(made.builder, file, locations)
    if file.is_cut:
        made.builder.warn(reasons.CUT_SHORT(file=source.name))
    elif samples.lack_locations:
        made.builder.warn(reasons.FRAMES_MISSING(file=source.name))
    return made.build()


def _type(file: PprofFile, declared: Any) -> tuple[str, str] | None:
    name, unit = file.text(declared.type), file.text(declared.unit)
    return None if name is None or unit is None else (name or "samples", unit)


def _period(file: PprofFile) -> tuple[Unit, int]:
    unit, factor = unit_named(file.text(file.tables.period_type.unit) or "")
    return unit, max(file.tables.period, 0) * factor


def _places(series: Series) -> list[int]:
    return [each for each in (series.value, series.counted) if each is not None]


def _add(
    made: Measurements,
    series: Series,
    rows: NDArray[np.void],
    values: NDArray[np.int64],
    interval_bytes: int,
) -> None:
    none = np.zeros(len(rows), np.int64)
    amounts: NDArray[Any] = none if series.value is None else values[:, series.value]
    if series.factor != 1:
        amounts = amounts * float(series.factor)
    counts: NDArray[Any] = none if series.counted is None else values[:, series.counted]
    if series.borrows_count:
        counts = counts * (amounts > 0)
    if series.counts_objects and interval_bytes > 1:
        # The inverse of how Go and V8 scale their samples up. The errors follow from samples.
        sizes = amounts / np.maximum(counts, 1)
        counts = np.rint(counts * -np.expm1(-sizes / interval_bytes))
    if series.quantity.metric is Metric.RETAINED:
        rows = rows.copy()
        rows["time_ns"] = rows["time_ns"].max(initial=0)
    made.add(series.quantity, rows, counts, amounts)


def _remark(builder: ProfileBuilder, file: PprofFile, locations: Locations) -> None:
    builder.note(reasons.PPROF_LIMITS)
    if "wall-clock" in builder.run.events:
        builder.note(reasons.PPROF_WALL_TIME)
    if locations.unnamed:
        builder.warn(reasons.PPROF_UNNAMED)
    for comment in filter(None, map(file.text, file.tables.comment[:_COMMENTS])):
        is_ours = locations.writer is Writer.OURS
        builder.note(from_sentence(comment) if is_ours else reasons.PPROF_COMMENT(text=comment))


class _Samples:
    """All of a file's samples, as rows whose stacks are of locations."""

    def __init__(self, file: PprofFile, made: Measurements) -> None:
        self._file, self._made = file, made
        self.values = array("q")
        self.are_ours = self.lack_locations = False
        self._tree = StackTree()
        # The tree's items: each location's id, and whether it is in a stack that is unsure.
        self._items: dict[tuple[int, bool], int] = {}
        # For each sample: its time, thread, labels, node, and end or -1.
        self._rows = array("q")
        self._read()

    def _read(self) -> None:
        file, items = self._file, self._items
        width = len(file.tables.sample_type)
        time_keys = {at for at, x in enumerate(file.tables.string_table) if x == _TIME.encode()}
        context_of = lru_cache(_CACHED_LABELS)(self._context)
        for sample in file.samples():
            if len(sample.value) != width:
                raise FormatError("a sample has not as many values as there are sample types")
            if len(sample.location_id) > MAX_DEPTH:
                raise FormatError(f"a stack is deeper than the limit of {MAX_DEPTH:,} frames")
            labels, time_ns = [], 0
            for label in sample.label:
                if label.key in time_keys:
                    time_ns = min(max(label.num, 0), 2**62)
                else:
                    labels.append((label.key, label.str, label.num, label.num_unit))
            thread, label_set, end, is_unsure = context_of(tuple(labels))
            stack = [items.setdefault((x, is_unsure), len(items)) for x in sample.location_id[::-1]]
            self._rows.extend(
                (time_ns, thread, label_set, self._tree.add(stack), -1 if end is None else end)
            )
            self.values.extend(sample.value)

    def placed(self, locations: Locations, *, is_cpu: bool) -> NDArray[np.void]:
        self.lack_locations = any(number not in locations.frames for number, _ in self._items)
        expanded = [
            [_doubted(f) if is_unsure else f for f in locations.frames.get(number, [UNRESOLVED])]
            for number, is_unsure in self._items
        ]
        frames = [frame for each in expanded for frame in each]
        sizes = np.array([len(each) for each in expanded], np.int64)
        if sizes[self._tree.frames].sum() > max(16 * MAX_DEPTH, 64 * len(self._tree)):
            raise FormatError("its locations hold impossibly many inlined functions")
        tree = StackTree()
        nodes = tree.graft_expanded(
            self._tree.parents,
            self._tree.frames,
            np.array([0, *accumulate(map(len, expanded))], np.int32),
            np.arange(len(frames), dtype=np.int32),
        )
        cuts = locations.cuts(int(depths_of(tree.parents).max(initial=0)), is_cpu=is_cpu)
        stacks, ends = place_stacks(self._made.builder, tree, frames, cuts)
        times, threads, label_sets, leaves, told_ends = np.array(self._rows).reshape(-1, 5).T
        leaves = np.append(nodes, -1)[leaves]
        rows = np.zeros(len(times), SAMPLE)
        rows["thread"], rows["labels"], rows["stack"] = threads, label_sets, stacks[leaves]
        is_told = (told_ends > End.ROOT) & (ends[leaves] != End.ROOT)
        rows["end"] = np.where(is_told, told_ends, ends[leaves])
        if times.any():
            rows["time_ns"] = np.maximum(times - times[times > 0].min(), 0)
        return rows

    def _context(self, listed: tuple[_Label, ...]) -> _Context:
        text = self._file.text
        values: dict[str, list[str]] = defaultdict(list)
        for key, string, number, unit in listed:
            value = text(string) if string else f"{number} {text(unit) or ''}".rstrip()
            if (name := text(key)) and value is not None:
                values[name].append(value)
        labels = {key: ", ".join(each) for key, each in values.items()}
        end = ENDS.get(labels.get("end", ""))
        # Of a file that was cut, a label that is lost may have been `unsure`.
        has_lost_one = sum(map(len, values.values())) < len(listed)
        if end is None:
            if _ENDPOINT in labels:
                labels.setdefault(ROUTE, labels[_ENDPOINT])
            return _Context(self._thread(labels), self._made.builder.labels(labels), None, False)
        self.are_ours = True
        thread, is_unsure = self._thread(labels), labels.get("unsure") == "true" or has_lost_one
        ours = (*_OUR_KEYS, "end", "unsure")
        own = {key: value for key, value in labels.items() if key not in ours}
        own |= {key: own.pop(f"label.{key}") for key in ours if f"label.{key}" in own}
        return _Context(thread, self._made.builder.labels(own), end, is_unsure)

    def _thread(self, labels: dict[str, str]) -> int:
        pid, tid = _number(labels, "pid"), _number(labels, *_THREAD_IDS)
        process = Process(
            pid, labels.get("process"), labels.get("host"), labels.get("process_title")
        )
        name = next(filter(None, map(labels.get, _THREAD_NAMES)), None)
        return self._made.thread(process, tid, name, labels.get("thread_title"))


def _number(labels: dict[str, str], *keys: str) -> int | None:
    texts = (labels.get(key, "") for key in keys)
    return next((int(each) for each in texts if each.isdecimal() and len(each) < 19), None)


def _doubted(frame: Frame) -> Frame:
    is_mark = frame.function.kind is Kind.MARKER
    return frame if is_mark else frame._replace(unsure=reasons.PPROF_STACK_UNSURE)
