"""Imports folded stacks."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

import numpy as np

from truestack.errors import FormatError
from truestack.formats.folded import FoldedReader
from truestack.formats.input import Input
from truestack.formats.perf_event_names import measure_of
from truestack.model.builder import ProfileBuilder
from truestack.model.frames import TRUNCATED, UNKNOWN, Frame
from truestack.model.profile import NO_PARENT, SAMPLE, End, Process, Profile, Run, Thread
from truestack.model.stack_tree import StackTree
from truestack.pipeline.importing import import_reasons as reasons
from truestack.pipeline.importing.folded_names import Task, austin_frame, folded_frame, split_task
from truestack.pipeline.importing.named_stacks import (
    MAX_DEPTH,
    UNSURE_MARK,
    starts_at_entry,
)

_MAX_COUNT = int(np.iinfo(SAMPLE["count"]).max)
_NO_STACK = -1


def import_folded(source: Input) -> Profile:
    builder = ProfileBuilder(Run("folded", events=["samples"], notes=[reasons.FOLDED_LIMITS]))
    frame_id = cache(lambda name: builder.frame(folded_frame(name)))
    austin_frame_id = cache(lambda name: builder.frame(austin_frame(name)))
    reader = FoldedReader()
    tree = StackTree()
    counts: dict[tuple[Task, int], float] = defaultdict(int)
    for names, count in reader.stacks(source.text()):
        if len(names) > MAX_DEPTH:
            raise FormatError(f"a stack is deeper than the limit of {MAX_DEPTH:,} frames")
        task, called = split_task(names)
        ids: Iterator[int] = map(austin_frame_id if task.is_austin else frame_id, called)
        if UNSURE_MARK in called[:-1]:
            ids = _with_doubts(builder, called, ids)
        counts[task, tree.add(ids) if called else _NO_STACK] += count
    if reader.skipped:
        builder.warn(reasons.FOLDED_STRAY_LINES(file=source.name, count=reader.skipped))

    unit_ns = _describe_austin(builder, reader.metadata) if "austin" in reader.metadata else 0
    builder.run.measures = {
        name: measure_of(name, timed=unit_ns > 0) for name in builder.run.events
    }
    if sum(counts.values()) * unit_ns >= 2**63:
        raise FormatError("its times are damaged: they span centuries")
    scale = _scale(list(counts.values()))
    if scale != 1:
        builder.note(reasons.FOLDED_SCALED(factor=scale))
    threads = _add_threads(builder, [task for task, _ in counts])
    placed = _add_stacks(builder, tree)
    for (task, node), total in counts.items():
        if count := round(total * scale):
            stack, end = placed[node] if node != _NO_STACK else _no_stack(builder)
            builder.add_sample(
                0, round(total * unit_ns), threads[task], stack, count=count, end=end
            )
        elif total:
            builder.tally(reasons.FOLDED_ROUNDED_AWAY, file=source.name)
    return builder.build()


def _with_doubts(builder: ProfileBuilder, names: list[str], ids: Iterator[int]) -> Iterator[int]:
    for before, name, frame in zip(["", *names], names, ids, strict=False):
        if name == UNSURE_MARK:
            continue
        doubted = builder.frames[frame]._replace(unsure=reasons.MARKED_UNSURE)
        yield builder.frame(doubted) if before == UNSURE_MARK else frame


def _describe_austin(builder: ProfileBuilder, metadata: dict[str, str]) -> int:
    """Returns the nanoseconds that a count stands for."""
    is_cpu = metadata.get("mode") == "cpu"
    if not is_cpu:
        builder.run.events = ["wall-clock"]
    builder.note(reasons.austin_microseconds(is_cpu=is_cpu))
    if metadata.get("mode") == "full":
        builder.note(reasons.AUSTIN_MEMORY_SKIPPED)
    if (duration := metadata.get("duration", "")).isdecimal() and len(duration) < 16:
        builder.run.wall_ns = 1000 * int(duration)
    return 1000


def _add_threads(builder: ProfileBuilder, tasks: list[Task]) -> dict[Task, int]:
    process = cache(lambda pid, name: builder.add_process(Process(pid, name)))
    return {
        task: builder.add_thread(
            Thread(process(task.pid, task.process_name), task.tid, task.thread_name)
        )
        for task in dict.fromkeys(tasks)
    }


def _add_stacks(builder: ProfileBuilder, tree: StackTree) -> list[tuple[int, End]]:
    """For each node of the tree: where it is in the profile, and how its stack ends."""
    parents, frames = tree.parents.tolist(), tree.frames.tolist()
    called = _called_under_another_root(parents, frames)
    placed: list[tuple[int, End]] = []
    for parent, frame in zip(parents, frames, strict=True):
        if parent == NO_PARENT:
            root = builder.frames[frame]
            end = _end(root, frame in called)
            placed.append((builder.stack([] if root == TRUNCATED else [root], end), end))
        else:
            node, end = placed[parent]
            placed.append((builder.stacks.add([frame], node), end))
    return placed


def _no_stack(builder: ProfileBuilder) -> tuple[int, End]:
    return builder.stack([], End.NO_STACK), End.NO_STACK


def _called_under_another_root(parents: list[int], frames: list[int]) -> set[int]:
    """A root that is called only below itself is recursive, which is no sign of a cut."""
    roots: list[int] = []
    for parent, frame in zip(parents, frames, strict=True):
        roots.append(frame if parent == NO_PARENT else roots[parent])
    return {frame for frame, root in zip(frames, roots, strict=True) if frame != root}


def _end(root: Frame, has_callers: bool) -> End:
    is_cut = root == TRUNCATED or root.function.name.startswith(UNKNOWN[:-1]) or has_callers
    return End.NOT_RECORDED if is_cut and not starts_at_entry([root]) else End.ROOT


def _scale(counts: list[float]) -> float:
    """The power of ten that makes fractions whole, or brings cycle counts into range."""
    largest = max(counts, default=0)
    wanted = next((n for n in range(6) if all(round(c, n) == round(c, 6) for c in counts)), 6)
    room = math.floor(math.log10(_MAX_COUNT) - math.log10(largest)) if largest else 0
    return float(10 ** min(wanted, room))
