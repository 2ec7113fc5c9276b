"""Makes the samples that were walked since the last cut into those of one profile."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field
from itertools import accumulate
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from truestack.model.builder import ProfileBuilder
from truestack.model.events import END_OF_TIME
from truestack.model.frames import GARBAGE_COLLECTOR, Frame, Owner
from truestack.model.metrics import Metric
from truestack.model.passes import nearest
from truestack.model.profile import MAX_EVENTS, NO_PARENT, SAMPLE, Process, Thread
from truestack.model.reports import Reports
from truestack.pipeline.naming import all_doubted, frames_of
from truestack.unwind.walk import Walked

# Of a stack that was copied as its thread allocated. The hooks give it its value.
ALLOCATION_EVENT = MAX_EVENTS - 2


@dataclass(slots=True)
class ProcessRecord:
    """All that a window needs of a process, and all that is kept of one that has ended."""

    # Counts the processes of a recording, in the order in which they began.
    serial: int
    process: Process
    reports: Reports
    started: int
    thread_names: dict[int, str | None] = field(default_factory=dict)
    # In any window so far.
    was_sampled: bool = False
    has_runtime: bool = False


class Listing:
    """Lists a process or a thread in a builder when it is first needed."""

    def __init__(self, builder: ProfileBuilder, records: Iterable[ProcessRecord]) -> None:
        self._builder = builder
        self._records = {each.serial: each for each in sorted(records, key=attrgetter("serial"))}
        self._processes: dict[int, int] = {}
        self._threads: dict[tuple[int, int], int] = {}

    def knows(self, serial: int) -> bool:
        """It does not know a process that has ended without a sample."""
        return serial in self._records

    def add_reports(self, sampled: Set[int]) -> None:
        for serial, record in self._records.items():
            reports = record.reports
            has_news = record.was_sampled and bool(reports.deopts or reports.compilations)
            if serial in sampled or has_news:
                self._builder.add_reports(reports, self._process(serial))
            else:
                self._builder.add_reasons(reports)

    def threads(
        self, serials: NDArray[np.int32], tids: NDArray[np.int32], times: NDArray[np.int64]
    ) -> NDArray[np.int32]:
        """New ones are listed in the order of their first times."""
        keys = serials.astype(np.int64) << 32 | tids.astype(np.uint32)
        by_time = np.argsort(times, kind="stable")
        distinct, first = np.unique(keys[by_time], return_index=True)
        threads = np.empty(len(distinct), np.int32)
        for place in np.argsort(first).tolist():
            row = by_time[first[place]]
            threads[place] = self.thread(int(serials[row]), int(tids[row]))
        of_rows: NDArray[np.int32] = threads[np.searchsorted(distinct, keys)]
        return of_rows

    def threads_at(self, rows: NDArray[np.void]) -> NDArray[np.int32]:
        """By their `pid` and `tid` as their `span` from `time` ends. -1 if no process had them."""
        ends, serials = rows["time"] + rows["span"], np.full(len(rows), -1, np.int32)
        by_pid = np.argsort(rows["pid"], kind="stable")
        pids = rows["pid"][by_pid]
        for serial, record in self._records.items():
            pid = record.process.pid or 0
            own = by_pid[pids.searchsorted(pid) : pids.searchsorted(pid, side="right")]
            serials[own[ends[own] > record.started]] = serial
        threads, known = np.full(len(rows), -1, np.int32), serials >= 0
        threads[known] = self.threads(serials[known], rows["tid"][known], rows["time"][known])
        return threads

    def thread(self, serial: int, tid: int) -> int:
        if (serial, tid) not in self._threads:
            name = self._records[serial].thread_names.get(tid)
            thread = Thread(self._process(serial), tid, name)
            self._threads[serial, tid] = self._builder.add_thread(thread)
        return self._threads[serial, tid]

    def listed(self, serial: int, tid: int) -> int:
        """A thread's index, or -1 if nothing has needed it."""
        return self._threads.get((serial, tid), -1)

    def threads_without_runtime(self) -> list[int]:
        """None unless some process has one."""
        records = self._records
        if not any(record.has_runtime for record in records.values()):
            return []
        return [at for (serial, _), at in self._threads.items() if not records[serial].has_runtime]

    def _process(self, serial: int) -> int:
        if serial not in self._processes:
            self._processes[serial] = self._builder.add_process(self._records[serial].process)
        return self._processes[serial]


def add_stacks(builder: ProfileBuilder, walked: Walked) -> NDArray[np.int32]:
    """Gives each sample's node. The locations must have been named."""
    frames = [frames_of(location) for location in walked.locations]
    nodes = _with_late_doubts(walked, frames)
    of_samples: NDArray[np.int32] = _graft(builder, walked, frames)[nodes]
    return of_samples


def add_samples(
    builder: ProfileBuilder, listing: Listing, rows: NDArray[np.void], nodes: NDArray[np.int32]
) -> None:
    """`rows` are of `WALKED_SAMPLE`."""
    listing.add_reports(set(np.unique(rows["process"]).tolist()))
    samples = np.zeros(len(rows), SAMPLE)
    samples["time_ns"], samples["value"], samples["count"] = rows["time"], rows["weight_ns"], 1
    samples["event"], samples["end"], samples["stack"] = rows["event"], rows["end"], nodes
    samples["thread"] = listing.threads(rows["process"], rows["tid"], rows["time"])
    allocated = rows["event"] == ALLOCATION_EVENT
    samples["event"][allocated], samples["metric"][allocated] = 0, Metric.ALLOCATED
    builder.add_samples(samples)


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


def _graft(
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
