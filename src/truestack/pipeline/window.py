"""Makes the samples that were walked since the last cut into those of one profile."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from truestack.model.builder import ProfileBuilder
from truestack.model.events import END_OF_TIME
from truestack.model.frames import GARBAGE_COLLECTOR, Frame, Owner
from truestack.model.passes import nearest
from truestack.model.profile import NO_PARENT, SAMPLE, Process, Thread
from truestack.model.reports import Reports
from truestack.pipeline.naming import all_doubted, frames_of
from truestack.unwind.walk import Walked


@dataclass(slots=True)
class ProcessRecord:
    """All that a window needs of a process, and all that is kept of one that has ended."""

    # Counts the processes of a recording, in the order in which they began.
    serial: int
    process: Process
    reports: Reports
    thread_names: dict[int, str | None] = field(default_factory=dict)
    # In any window so far.
    was_sampled: bool = False


def fill(builder: ProfileBuilder, walked: Walked, records: Iterable[ProcessRecord]) -> None:
    """The locations must have been named. `records` include those of all the samples."""
    rows = walked.samples
    samples = np.zeros(len(rows), SAMPLE)
    samples["time_ns"], samples["value"], samples["count"] = rows["time"], rows["weight_ns"], 1
    samples["event"], samples["end"] = rows["event"], rows["end"]
    samples["thread"] = _add_threads(builder, rows, records)
    frames = [frames_of(location) for location in walked.locations]
    nodes = _with_late_doubts(walked, frames)
    samples["stack"] = _add_stacks(builder, walked, frames)[nodes]
    builder.add_samples(samples)


def _add_threads(
    builder: ProfileBuilder, rows: NDArray[np.void], records: Iterable[ProcessRecord]
) -> NDArray[np.int32]:
    """Gives each sample's thread. Threads are listed in the order of their first samples."""
    keys = rows["process"].astype(np.int64) << 32 | rows["tid"].astype(np.uint32)
    by_time = np.argsort(rows["time"], kind="stable")
    distinct, first = np.unique(keys[by_time], return_index=True)
    sampled = set((distinct >> 32).tolist())
    listed: dict[int, tuple[int, ProcessRecord]] = {}
    for record in sorted(records, key=lambda each: each.serial):
        reports = record.reports
        has_news = record.was_sampled and bool(reports.deopts or reports.compilations)
        if record.serial in sampled or has_news:
            listed[record.serial] = (index := builder.add_process(record.process)), record
            builder.add_reports(reports, index)
        else:
            builder.add_reasons(reports)
    threads = np.empty(len(distinct), np.int32)
    for place in np.argsort(first).tolist():
        row = rows[by_time[first[place]]]
        (index, record), tid = listed[int(row["process"])], int(row["tid"])
        threads[place] = builder.add_thread(Thread(index, tid, record.thread_names.get(tid)))
    of_samples: NDArray[np.int32] = threads[np.searchsorted(distinct, keys)]
    return of_samples


def _with_late_doubts(walked: Walked, frames: list[Sequence[Frame]]) -> NDArray[np.int32]:
    """Each sample's node. Where a location was doubted since, a twin is added in its place."""
    nodes = walked.samples["stack"].copy()
    since = np.full(len(frames), END_OF_TIME)
    twins: dict[int, int] = {}
    for index, location in enumerate(walked.locations):
        if (late_doubt := (location.joined_from or location).late_doubt) is not None:
            since[index], reason = late_doubt
            twins[index] = len(frames)
            frames.append(all_doubted(frames[index], reason))
    if not twins:
        return nodes
    parents, items = walked.stacks.parents.copy(), walked.stacks.frames.copy()
    rows = np.flatnonzero(nearest(parents, since[items] < END_OF_TIME)[nodes] >= 0)
    # Samples between the same two of these moments have the same doubts.
    moments = np.unique(since)
    eras = np.searchsorted(moments, walked.samples["time"][rows], side="right")
    marked: dict[tuple[int, int], int] = {}
    for row, leaf, era in zip(rows.tolist(), nodes[rows].tolist(), eras.tolist(), strict=True):
        if era and (leaf, era) not in marked:
            path, node = [], leaf
            while node != NO_PARENT:
                item, node = int(items[node]), int(parents[node])
                path.append(twins[item] if since[item] <= moments[era - 1] else item)
            marked[leaf, era] = walked.stacks.add(reversed(path))
        nodes[row] = marked.get((leaf, era), leaf)
    return nodes


def _add_stacks(
    builder: ProfileBuilder, walked: Walked, frames: list[Sequence[Frame]]
) -> NDArray[np.int32]:
    """Gives the builder's node for each of the walk's. A stack's outermost collector is marked."""
    parents, items = walked.stacks.parents, walked.stacks.frames.copy()
    collects = np.array([each[-1].function.owner is Owner.GC for each in frames], bool)[items]
    is_inside = (parents != NO_PARENT) & (nearest(parents, collects)[parents] >= 0)
    entries = np.flatnonzero(collects & ~is_inside)
    outermost, which = np.unique(items[entries], return_inverse=True)
    items[entries] = len(frames) + which
    frames += [(*frames[item], GARBAGE_COLLECTOR) for item in outermost.tolist()]
    labels = np.array([builder.frame(f) for each in frames for f in reversed(each)], np.int32)
    starts = np.array([0, *accumulate(map(len, frames))], np.int32)
    return builder.stacks.graft_expanded(parents, items, starts, labels)
