"""Imports a .cpuprofile."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from truestack.errors import FormatError
from truestack.formats import cpuprofile
from truestack.formats.cpuprofile import CpuProfile, Node
from truestack.formats.input import Input
from truestack.model.builder import ProfileBuilder
from truestack.model.frames import TRUNCATED, Frame
from truestack.model.profile import NO_PARENT, SAMPLE, End, Profile, Run
from truestack.pipeline.importing import import_reasons as reasons
from truestack.pipeline.importing.inspector_files import ROOT, add_thread, frame_of, whole_text
from truestack.pipeline.importing.named_stacks import UNSURE_MARK

# V8 keeps this many of a stack's innermost frames, and does not say whether there were more.
_V8_DEPTH = 255


def import_cpuprofile(source: Input) -> Profile:
    parsed = cpuprofile.parse(whole_text(source))
    builder = ProfileBuilder(Run("cpuprofile", notes=[reasons.CPUPROFILE_LIMITS]))
    add_thread(builder, source.path.name)
    if parsed.is_cut:
        builder.warn(reasons.CPUPROFILE_CUT_SHORT(file=source.name))
    # A cut may have taken samples that the nodes' hit counts still tell of.
    has_all_samples = parsed.samples and (parsed.deltas_us or not parsed.is_cut)
    samples = _timed(parsed) if has_all_samples else _from_hit_counts(parsed)
    placed = _add_stacks(builder, parsed.nodes)

    order = np.argsort(samples["stack"], kind="stable")
    ids, starts = np.unique(samples["stack"][order], return_index=True)
    nodes = {node.id: node for node in parsed.nodes}
    for node_id, rows in zip(ids.tolist(), np.split(order, starts[1:]), strict=False):
        if node_id not in placed:
            builder.warn(reasons.CPUPROFILE_STRAY_SAMPLES(file=source.name))
        parent, frame, end = placed.get(node_id, (NO_PARENT, TRUNCATED, End.NO_STACK))
        lines = _lines(nodes[node_id], len(rows)) if has_all_samples and node_id in placed else [0]
        stacks = {
            line: builder.stacks.add([builder.frame(frame._replace(line=line or None))], parent)
            for line in set(lines)
        }
        samples["stack"][rows] = [stacks[line] for line in lines]
        samples["end"][rows] = end
    builder.add_samples(samples)
    if weight_ns := int(samples["weight_ns"].sum()):
        builder.run.rate_hz = round(int(samples["count"].sum()) * 1e9 / weight_ns) or None
        builder.run.wall_ns = max(weight_ns, round((parsed.duration_us or 0) * 1000))
    return builder.build()


def _timed(parsed: CpuProfile) -> NDArray[np.void]:
    """Each sample lasts until the next. A negative delta means that two are out of order."""
    count = len(parsed.samples)
    deltas = np.array(parsed.deltas_us[:count], np.float64)
    usual = np.median(np.abs(deltas[1:])) if len(deltas) > 1 else (parsed.duration_us or 0) / count
    times = np.cumsum(np.append(deltas, np.full(count - len(deltas), usual)))
    if np.ptp(times) + usual > 1e15:
        raise FormatError("its times are damaged: they span decades")
    order = np.argsort(times, kind="stable")
    samples = np.zeros(count, SAMPLE)
    samples["time_ns"] = np.rint((times[order] - times.min()) * 1000)
    samples["weight_ns"] = np.append(np.diff(samples["time_ns"]), round(usual * 1000))
    samples["stack"] = np.array(parsed.samples)[order]
    samples["count"] = 1
    return samples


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

    placed = {}
    doubted: set[int] = set()
    cut = builder.stack([], End.NOT_RECORDED)
    # A caller's stack is kept twice, as it may be whole in one sample and cut in a deeper one.
    pending = [(node, NO_PARENT, cut, 1) for node in children[None]]
    while pending:
        node, whole_caller, cut_caller, depth = pending.pop()
        frame = frame_of(node.call_frame)
        if node.id in doubted:
            frame = frame._replace(unsure=reasons.MARKED_UNSURE)
        if frame.function.name == UNSURE_MARK and children[node.id]:
            doubted.update(child.id for child in children[node.id])
            pending += [(child, whole_caller, cut_caller, depth) for child in children[node.id]]
        elif depth == 1 and frame.function.name == ROOT:
            placed[node.id] = NO_PARENT, frame, End.ROOT
            pending += [(child, NO_PARENT, cut, 1) for child in children[node.id]]
        elif depth == 1 and frame == TRUNCATED:
            placed[node.id] = NO_PARENT, frame, End.NO_STACK
            pending += [(child, cut, cut, _V8_DEPTH) for child in children[node.id]]
        else:
            is_whole = depth < _V8_DEPTH
            caller = whole_caller if is_whole else cut_caller
            placed[node.id] = caller, frame, End.ROOT if is_whole else End.NOT_RECORDED
            label = [builder.frame(frame)]
            stacks = builder.stacks.add(label, caller), builder.stacks.add(label, cut_caller)
            pending += [(child, *stacks, depth + 1) for child in children[node.id]]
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
