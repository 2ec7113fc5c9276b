"""Makes samples of V8's CPU profile, as a .cpuprofile or a Chrome trace holds it."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from truestack.errors import FormatError
from truestack.formats.cpuprofile import CpuProfile, Node
from truestack.model.builder import ProfileBuilder
from truestack.model.frames import TRUNCATED, Frame, Kind
from truestack.model.profile import NO_PARENT, SAMPLE, End
from truestack.pipeline.importing import import_reasons as reasons
from truestack.pipeline.importing.inspector_files import ROOT, V8_DEPTH, V8_SUSPECT_DEPTH, frame_of
from truestack.pipeline.importing.named_stacks import ASYNC_MARK, UNSURE_MARK

_NO_CALLERS = (ROOT, UNSURE_MARK, ASYNC_MARK)


def samples_of(
    builder: ProfileBuilder,
    parsed: CpuProfile,
    file: str,
    start_us: float | None = None,
    lines: Sequence[int] = (),
    columns: Sequence[int] = (),
) -> NDArray[np.void]:
    """Adds the stacks, and returns the samples in order of time, for the caller to add.

    Without `start_us`, times count from the first sample. A trace has each sample's place.
    """
    # A cut may have taken samples that the nodes' hit counts still tell of.
    has_all_samples = parsed.samples and (parsed.deltas_us or not parsed.is_cut)
    places = None
    if has_all_samples:
        samples, by_time = _timed(parsed, start_us)
        places = np.array([lines, columns], np.int64).T[by_time].clip(0) if lines else None
    else:
        samples = _from_hit_counts(parsed)
    placed = _add_stacks(builder, parsed.nodes)

    order = np.argsort(samples["stack"], kind="stable")
    ids, starts = np.unique(samples["stack"][order], return_index=True)
    nodes = {node.id: node for node in parsed.nodes}
    for node_id, rows in zip(ids.tolist(), np.split(order, starts[1:]), strict=False):
        if node_id not in placed:
            builder.warn(reasons.CPUPROFILE_STRAY_SAMPLES(file=file))
        parent, frame, end = placed.get(node_id, (NO_PARENT, TRUNCATED, End.NO_STACK))
        at: list[tuple[int, int]] = [(0, 0)]
        # With a builtin on top, a sample's place is that of its caller.
        if places is not None and frame.function.kind is Kind.JS:
            at = list(map(tuple, places[rows].tolist()))
        elif places is None and has_all_samples and node_id in placed:
            at = [(line, 0) for line in _lines(nodes[node_id], len(rows))]
        stacks = {
            (line, column): builder.stacks.add(
                [
                    builder.frame(
                        frame._replace(line=line or None, column=(line and column) or None)
                    )
                ],
                parent,
            )
            for line, column in sorted(set(at))
        }
        samples["stack"][rows] = [stacks[each] for each in at]
        samples["end"][rows] = end
    return samples


def _timed(parsed: CpuProfile, start_us: float | None) -> tuple[NDArray[np.void], NDArray[np.intp]]:
    """Each sample lasts until the next. A negative delta means that two are out of order."""
    count = len(parsed.samples)
    deltas = np.array(parsed.deltas_us[:count], np.float64)
    usual = np.median(np.abs(deltas[1:])) if len(deltas) > 1 else (parsed.duration_us or 0) / count
    times = np.cumsum(np.append(deltas, np.full(count - len(deltas), usual)))
    times += -times.min() if start_us is None else start_us
    if np.abs(times).max() + usual > 1e15:
        raise FormatError("its times are damaged: they span decades")
    order = np.argsort(times, kind="stable")
    samples = np.zeros(count, SAMPLE)
    samples["time_ns"] = np.rint(times[order] * 1000)
    samples["weight_ns"] = np.append(np.diff(samples["time_ns"]), round(usual * 1000))
    samples["stack"] = np.array(parsed.samples)[order]
    samples["count"] = 1
    return samples, order


def _from_hit_counts(parsed: CpuProfile) -> NDArray[np.void]:
    hit = [node for node in parsed.nodes if node.hit_count]
    samples = np.zeros(len(hit), SAMPLE)
    samples["stack"] = [node.id for node in hit]
    samples["count"] = [node.hit_count for node in hit]
    if hit and parsed.duration_us and parsed.duration_us < 1e15:
        samples["weight_ns"] = samples["count"] / samples["count"].sum() * parsed.duration_us * 1000
    return samples


def _add_stacks(builder: ProfileBuilder, nodes: list[Node]) -> dict[int, tuple[int, Frame, End]]:
    """For each node that a root leads to: its caller's stack, its frame and how the stack ends."""
    parent_of = {node.id: node.parent for node in nodes}
    parent_of |= {child: node.id for node in nodes for child in node.children or ()}
    by_id = {node.id: node for node in nodes}
    children: dict[int | None, list[Node]] = defaultdict(list)
    for node in by_id.values():
        children[parent_of[node.id] if parent_of[node.id] in by_id else None].append(node)

    frames = {node.id: frame_of(node.call_frame) for node in by_id.values()}
    called = {
        frames[child.id].function
        for caller, callees in children.items()
        if caller is not None and frames[caller].function.name not in _NO_CALLERS
        for child in callees
    }
    placed = {}
    # The marks of our export that stand above a node.
    marks: dict[int, set[str]] = {}
    cut = builder.stack([], End.NOT_RECORDED)
    # A caller's stack is kept twice, as it may be whole in one sample and cut in a deeper one.
    # The last item is how many more frames a whole stack can have, or None at the top.
    pending: list[tuple[Node, int, int, int | None]] = [
        (node, NO_PARENT, cut, None) if node.parent is None else (node, cut, cut, 0)
        for node in children[None]
    ]
    while pending:
        node, whole_caller, cut_caller, room = pending.pop()
        frame, above = frames[node.id], marks.get(node.id, set())
        if above:
            doubt = reasons.MARKED_UNSURE if UNSURE_MARK in above else frame.unsure
            frame = frame._replace(unsure=doubt, awaits=ASYNC_MARK in above)
        if frame.function.name in (UNSURE_MARK, ASYNC_MARK) and children[node.id]:
            marks |= {child.id: {*above, frame.function.name} for child in children[node.id]}
            pending += [(child, whole_caller, cut_caller, room) for child in children[node.id]]
        elif room is None and frame.function.name == ROOT:
            placed[node.id] = NO_PARENT, frame, End.ROOT
            pending += [(child, NO_PARENT, cut, None) for child in children[node.id]]
        elif room is None and frame == TRUNCATED:
            placed[node.id] = NO_PARENT, frame, End.NO_STACK
            pending += [(child, cut, cut, 0) for child in children[node.id]]
        else:
            if room is None:
                room = (V8_SUSPECT_DEPTH if frame.function in called else V8_DEPTH) - 1
            caller = whole_caller if room > 0 else cut_caller
            placed[node.id] = caller, frame, End.ROOT if room > 0 else End.NOT_RECORDED
            label = [builder.frame(frame)]
            stacks = builder.stacks.add(label, caller), builder.stacks.add(label, cut_caller)
            pending += [(child, *stacks, room - 1) for child in children[node.id]]
    return placed


def _lines(node: Node, count: int) -> list[int]:
    """A line for each of a node's samples, or 0. V8 gives only totals, so they are dealt evenly."""
    ticks = node.position_ticks or []
    bounds = np.cumsum([each.ticks for each in ticks])
    total = max(node.hit_count, int(bounds[-1]) if ticks else 0)
    ranks = np.argsort(np.argsort(np.arange(count) * 0.6180339887 % 1))
    lines = np.array([*(max(each.line, 0) for each in ticks), 0])
    dealt: list[int] = lines[
        np.searchsorted(bounds, (ranks + 0.5) * total / count, "right")
    ].tolist()
    return dealt
