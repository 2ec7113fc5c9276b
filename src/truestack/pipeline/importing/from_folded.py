"""Imports folded stacks."""

from collections import defaultdict
from functools import cache

import numpy as np

from truestack.errors import FormatError
from truestack.formats.folded import FoldedReader
from truestack.formats.input import Input
from truestack.formats.perf_event_names import measure_of
from truestack.model.builder import ProfileBuilder
from truestack.model.frames import Frame
from truestack.model.profile import End, Process, Profile, Run, Thread
from truestack.model.stack_tree import StackTree
from truestack.pipeline.importing import import_reasons as reasons
from truestack.pipeline.importing.folded_names import Task, austin_frame, folded_frame, split_task
from truestack.pipeline.importing.listed_stacks import Cuts, place_stacks
from truestack.pipeline.importing.named_stacks import MAX_DEPTH
from truestack.pipeline.importing.quantities import count_scale


def import_folded(source: Input) -> Profile:
    builder = ProfileBuilder(Run("folded", events=["samples"], notes=[reasons.FOLDED_LIMITS]))
    frames: dict[Frame, int] = {}
    frame_id = cache(lambda name: frames.setdefault(folded_frame(name), len(frames)))
    austin_frame_id = cache(lambda name: frames.setdefault(austin_frame(name), len(frames)))
    reader = FoldedReader()
    tree = StackTree()
    counts: dict[tuple[Task, int], float] = defaultdict(int)
    for names, count in reader.stacks(source.text()):
        if len(names) > MAX_DEPTH:
            raise FormatError(f"a stack is deeper than the limit of {MAX_DEPTH:,} frames")
        task, called = split_task(names)
        ids = map(austin_frame_id if task.is_austin else frame_id, called)
        counts[task, tree.add(ids)] += count
    if reader.skipped:
        builder.warn(reasons.FOLDED_STRAY_LINES(file=source.name, count=reader.skipped))

    unit_ns = _describe_austin(builder, reader.metadata) if "austin" in reader.metadata else 0
    builder.run.measures = {
        name: measure_of(name, timed=unit_ns > 0) for name in builder.run.events
    }
    if sum(counts.values()) * unit_ns >= 2**63:
        raise FormatError("its times are damaged: they span centuries")
    scale = count_scale(np.array(list(counts.values()), np.float64))
    if scale != 1:
        builder.note(reasons.FOLDED_SCALED(factor=scale))
    threads = _add_threads(builder, [task for task, _ in counts])
    stacks, ends = (each.tolist() for each in place_stacks(builder, tree, list(frames), Cuts()))
    for (task, node), total in counts.items():
        if count := round(total * scale):
            stack, end = stacks[node], End(ends[node])
            builder.add_sample(
                0, round(total * unit_ns), threads[task], stack, count=count, end=end
            )
        elif total:
            builder.tally(reasons.FOLDED_ROUNDED_AWAY, file=source.name)
    return builder.build()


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
