"""Imports our own export for the Firefox Profiler."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from truestack.errors import FormatError
from truestack.formats import firefox
from truestack.formats.exported import ExportedTrack
from truestack.formats.firefox import OWNER_CATEGORIES, Document, Track
from truestack.formats.input import Input
from truestack.model.frames import UNRESOLVED, Frame, Kind
from truestack.model.metrics import Unit
from truestack.model.profile import NO_PARENT, SAMPLE, Process, Profile, Run
from truestack.model.reasons_catalog import from_sentence
from truestack.model.stack_tree import StackTree
from truestack.pipeline.importing import import_reasons as reasons
from truestack.pipeline.importing.listed_stacks import ONLY_IF_MARKED, place_stacks
from truestack.pipeline.importing.placed_names import at_start, is_script, placed_frame
from truestack.pipeline.importing.quantities import Measurements, Quantity, as_times

T = TypeVar("T")
_Part = tuple[NDArray[np.void], NDArray[np.float64], NDArray[np.float64]]

_OWNERS = {category: owner for owner, category in OWNER_CATEGORIES.items()}
_UNSOUND = "its tables do not fit one another"


def import_firefox(source: Input) -> Profile:
    document = firefox.parse(source.pieces())
    started = document.meta.start_time / 1000 or None
    made = Measurements(
        Run("firefox", started=started, notes=[reasons.FIREFOX_LIMITS]), source.name
    )
    builder = made.builder
    for remark in (each for section in document.meta.extra for each in section.entries):
        (builder.warn if remark.label == "Warning" else builder.note)(from_sentence(remark.value))
    if document.is_cut:
        builder.warn(reasons.CUT_SHORT(file=source.name))

    shared, tree = document.shared, StackTree()
    nodes: list[int] = []
    parts: dict[Quantity, list[_Part]] = defaultdict(list)
    try:
        frames = list(_frames(document))
        for prefix, frame in zip(shared.stack_table.prefix, shared.stack_table.frame, strict=True):
            _at(frames, frame)
            nodes.append(tree.add([frame], NO_PARENT if prefix is None else _at(nodes, prefix)))
        for name, text in zip(shared.sources.filename, shared.sources.content, strict=True):
            if text is not None:
                builder.sources[_at(shared.string_array, name)] = text
    except ValueError:
        raise FormatError(_UNSOUND) from None
    stacks, ends = place_stacks(builder, tree, frames, ONLY_IF_MARKED)
    for track in document.tracks:
        ours = track.truestack or ExportedTrack("cpu-clock", thread=track.name)
        unit, (rows, counts, values) = _measured(track)
        if len(rows):
            leaves = [_at(nodes, each) for each in track.samples.stack if each is not None]
            process = Process(ours.pid, ours.process, ours.host)
            rows["stack"], rows["end"] = stacks[leaves], ends[leaves]
            rows["thread"] = made.thread(process, ours.tid, ours.thread)
            parts[Quantity(ours.event, unit)].append((rows, counts, values))
    for quantity, its_parts in parts.items():
        made.add(quantity, *map(np.concatenate, zip(*its_parts, strict=True)))
    return made.build()


def _measured(track: Track) -> tuple[Unit, _Part]:
    """Without the empty samples that stand for pauses."""
    samples = track.samples
    columns = samples.stack, samples.time, samples.weight, samples.cpu_ns or samples.weight
    if len({len(each) for each in columns}) > 1:
        raise FormatError(_UNSOUND)
    kept = np.array([each is not None for each in samples.stack], bool)
    times_ms, weights, cpu_ns = (np.array(each, np.float64)[kept] for each in columns[1:])
    rows = np.zeros(len(weights), SAMPLE)
    rows["time_ns"] = as_times(times_ms * 1e6)
    ones = np.ones(len(rows))
    if samples.weight_type == "bytes":
        return Unit.BYTES, (rows, ones, weights)
    if samples.weight_type == "tracing-ms":
        return Unit.NANOSECONDS, (rows, ones, weights * 1e6)
    if samples.cpu_ns:
        return Unit.NANOSECONDS, (rows, weights, cpu_ns)
    return Unit.COUNT, (rows, weights, np.zeros(len(rows)))


def _frames(document: Document) -> Iterator[Frame]:
    functions, table = list(_functions(document)), document.shared.frame_table
    columns = table.func, table.category, table.subcategory, table.line, table.column
    for function, category, subcategory, line, column, depth in zip(
        *columns, table.inline_depth, strict=True
    ):
        frame, group = _at(functions, function), _at(document.meta.categories, category)
        details = _at(group.subcategories, subcategory).split(", ")
        if frame.function.kind is not Kind.MARKER and group.name in _OWNERS:
            frame = frame._replace(function=frame.function._replace(owner=_OWNERS[group.name]))
        if details[-1] == "unsure" and frame != UNRESOLVED:
            frame = frame._replace(unsure=reasons.MARKED_UNSURE)
        tier = None if details[0] in ("Other", "unsure") else details[0]
        yield frame._replace(line=line, column=column, tier=tier, inlined=depth > 0)


def _functions(document: Document) -> Iterator[Frame]:
    shared = document.shared
    table, strings = shared.func_table, shared.string_array
    files = [_at(strings, each) for each in shared.sources.filename]
    modules = [_at(document.libraries, each) for each in shared.resource_table.lib]
    among_scripts = any(map(is_script, files))
    columns = table.name, table.resource, table.source, table.line_number, table.column_number
    for name, resource, source, line, column in zip(*columns, strict=True):
        file = None if source is None else _at(files, source)
        module = None if resource < 0 else _at(modules, resource)
        frame = placed_frame(_at(strings, name), file, module, among_scripts=among_scripts)
        yield at_start(frame, line, column)


def _at(table: Sequence[T], index: int) -> T:
    if not 0 <= index < len(table):
        raise FormatError(_UNSOUND)
    return table[index]
