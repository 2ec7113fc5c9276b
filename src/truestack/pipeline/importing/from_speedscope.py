"""Imports speedscope's JSON."""

import re
from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from truestack.errors import FormatError
from truestack.formats import speedscope
from truestack.formats.input import Input
from truestack.formats.speedscope import Document, Track
from truestack.model.frames import UNRESOLVED, Frame
from truestack.model.metrics import Metric, Unit
from truestack.model.profile import SAMPLE, Process, Profile, Run
from truestack.model.stack_tree import StackTree
from truestack.pipeline.importing import import_reasons as reasons
from truestack.pipeline.importing.folded_names import is_process
from truestack.pipeline.importing.listed_stacks import ONLY_IF_MARKED, Cuts, place_stacks
from truestack.pipeline.importing.placed_names import at_start, is_script, placed_frame
from truestack.pipeline.importing.quantities import Measurements, Quantity, as_times, unit_named

_PY_SPY_THREAD = re.compile(
    r'(?:Process (?P<pid>\d{1,9}) )?Thread (?:(?P<tid>\d{1,9})|0x[0-9A-Fa-f]+) "(?P<name>.*)"'
)
# These give a frame the line that ran. Others give the start of its function.
_WITH_RUNNING_LINES = ("py-spy", "rbspy")
_FOREIGN_NAMES = {
    Unit.NANOSECONDS: "time",
    Unit.BYTES: Metric.ALLOCATED.label,
    Unit.COUNT: "samples",
}

_Part = tuple[NDArray[np.void], NDArray[np.float64], NDArray[np.float64]]


def import_speedscope(source: Input) -> Profile:
    document = speedscope.parse(source.pieces())
    if document.is_cut and not document.frames:
        raise FormatError("it is cut short or damaged before the names of its frames")
    made = Measurements(Run("speedscope", notes=[reasons.SPEEDSCOPE_LIMITS]), source.name)
    builder = made.builder
    if document.is_cut:
        builder.warn(reasons.CUT_SHORT(file=source.name))
    frames = _frames(document)
    # One more frame stands for all that the file lacks.
    items = np.minimum(document.tree.frames, len(frames))
    if (items == len(frames)).any() and not document.is_cut:
        builder.warn(reasons.FRAMES_MISSING(file=source.name))
    # With --subprocesses, py-spy starts each stack with its process and that one's ancestors.
    is_spied = document.exporter.startswith("py-spy")
    labels = [-1 if is_spied and is_process(x.name) else n for n, x in enumerate(document.frames)]
    tree = StackTree()
    nodes = tree.graft(document.tree.parents, items, np.array([*labels, len(frames)], np.int32))
    cuts = ONLY_IF_MARKED if document.exporter.startswith("truestack@") else Cuts()
    stacks, ends = place_stacks(builder, tree, [*frames, UNRESOLVED], cuts)
    nodes = np.append(nodes, -1)

    parts: dict[Quantity, list[_Part]] = defaultdict(list)
    for track in document.tracks:
        if track.unit is None and not document.is_cut:
            raise FormatError(f"its profile {track.name!r} declares no unit")
        if track.unit is None or not track.stacks:
            continue
        quantity, (rows, *amounts) = _measured(track, track.unit)
        leaves = nodes[np.array(track.stacks)]
        rows["stack"], rows["end"], rows["thread"] = (
            stacks[leaves],
            ends[leaves],
            _thread(made, track),
        )
        parts[quantity].append((rows, amounts[0], amounts[1]))
        if not track.ours and quantity.unit is not Unit.COUNT:
            builder.note(reasons.SPEEDSCOPE_BYTES if quantity.metric else reasons.SPEEDSCOPE_TIME)
    for quantity, its_parts in parts.items():
        made.add(quantity, *map(np.concatenate, zip(*its_parts, strict=True)))
    return made.build()


def _frames(document: Document) -> list[Frame]:
    among_scripts = any(is_script(each.file) for each in document.frames)
    frames = []
    for each in document.frames:
        frame = placed_frame(each.name, each.file, among_scripts=among_scripts)
        if document.exporter.startswith(_WITH_RUNNING_LINES):
            frames.append(frame._replace(line=each.line or None))
        else:
            frames.append(at_start(frame, each.line, each.col))
    return frames


def _measured(track: Track, unit_name: str) -> tuple[Quantity, _Part]:
    unit, factor = unit_named(unit_name)
    weights = np.array(track.weights)
    if not (np.abs(weights) < 1e30).all():
        raise FormatError("its weights are impossibly large")
    quantity = Quantity(track.ours.event if track.ours else _FOREIGN_NAMES[unit], unit)
    rows = np.zeros(len(weights), SAMPLE)
    if unit is Unit.COUNT:
        return quantity, (rows, weights, np.zeros(len(rows)))
    if unit is Unit.NANOSECONDS:
        is_evented = len(track.times) == len(rows)
        starts = np.array(track.times) if is_evented else track.start + weights.cumsum() - weights
        rows["time_ns"] = as_times(starts * factor)
    counts = (track.ours and track.ours.counts) or []
    has_counts = len(counts) >= len(rows)
    sample_counts = np.array(counts[: len(rows)] if has_counts else weights != 0, np.float64)
    return quantity, (rows, sample_counts, weights * factor)


def _thread(made: Measurements, track: Track) -> int:
    if ours := track.ours:
        return made.thread(Process(ours.pid, ours.process, ours.host), ours.tid, ours.thread)
    if spied := _PY_SPY_THREAD.fullmatch(track.name):
        pid, tid = (int(spied[key]) if spied[key] else None for key in ("pid", "tid"))
        return made.thread(Process(pid, None), tid, spied["name"] or (None if tid else track.name))
    return made.thread(Process(None, None), None, track.name or None)
