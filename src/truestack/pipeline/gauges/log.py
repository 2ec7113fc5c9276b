"""Reads each process's heaps and collections, and holds the rows until a window is cut."""

import threading
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from truestack.model.builder import ProfileBuilder
from truestack.model.events import END_OF_TIME, Samples
from truestack.model.memory import COLLECTION, READING
from truestack.pipeline.gauges.estimates import estimated_collections
from truestack.pipeline.gauges.resident import ResidentLog
from truestack.pipeline.gauges.sightings import sightings
from truestack.pipeline.gauges.thinning import Rows, summed_collections, thinned_readings
from truestack.pipeline.process import FollowedProcess
from truestack.pipeline.window import Listing
from truestack.runtimes.heap_meter import HeapMeter, HeapNews

# A process's serial, and a tid.
_Key = tuple[int, int]


@dataclass
class _Watched:
    serial: int
    pid: int
    # Those whose collections do not count from their start, as that was before the recording's.
    elder_threads: set[int]
    threads: frozenset[int] = frozenset()
    births: dict[int, int] = field(default_factory=dict)
    batches: Counter[int] = field(default_factory=Counter)
    meter: HeapMeter = field(default_factory=HeapMeter)
    ended: int = END_OF_TIME
    # By tid, the times between which collections were counted; and whose still are.
    counted: dict[int, tuple[int, int]] = field(default_factory=dict)
    counting: set[int] = field(default_factory=set)


class GaugeLog:
    """Any thread may `read`. Until a cut, a row's `thread` is an index into `_keys`."""

    def __init__(self, started_ns: int, resident: ResidentLog) -> None:
        self._resident = resident
        # What happened after the recording's end is left out.
        self.ended_ns = END_OF_TIME
        self._started_ns = self._followed_until = started_ns
        self._lock = threading.Lock()
        # By serial: all that the open window may have rows of, and those that still run.
        self._watched: dict[int, _Watched] = {}
        self._running: dict[int, FollowedProcess] = {}
        self._keys: dict[_Key, int] = {}
        self._readings = Rows(READING, thinned_readings)
        self._collections = Rows(COLLECTION, summed_collections)

    def follow(self, processes: Collection[FollowedProcess], samples: Samples, until: int) -> None:
        """`processes` are as the events up to `until` have left them, with those that ended."""
        self._resident.follow(processes, until)
        running = [each for each in processes if each.ended is None]
        with self._lock:
            before, self._running = self._running, {each.record.serial: each for each in running}
            for serial in before.keys() - self._running.keys():
                watched = self._watched[serial]
                watched.ended, watched.meter = before[serial].ended or until, HeapMeter()
                watched.counting.clear()
            for process in running:
                watched = self._watch(process)
                watched.meter = process.sources.runtimes[0].heap_meter
                seen = sightings(samples, watched.pid, watched.counting, watched.batches)
                watched.meter.find(seen, watched.births)
            self._followed_until = until

    def read(self) -> None:
        with self._lock:
            for watched in map(self._watched.__getitem__, self._running):
                for news in watched.meter.read():
                    self._add_news(watched, news)

    def fill(self, builder: ProfileBuilder, listing: Listing) -> None:
        """The builder must have the window's samples."""
        builder.tables["memory"].append(self._resident.take(listing, self.ended_ns))
        self.read()
        with self._lock:
            builder.tables["memory"].append(self._listed(self._readings.take(), listing))
            builder.tables["collections"].append(self._listed(self._collections.take(), listing))
            estimates = estimated_collections(builder, self._counted(listing))
            builder.tables["collections"].append(estimates)
            self._forget_window(listing, set(estimates["thread"].tolist()))

    def _watch(self, process: FollowedProcess) -> _Watched:
        serial, threads, host = process.record.serial, process.running_threads, process.host
        if serial not in self._watched:
            elders = set(threads) if host.started <= self._started_ns else set()
            self._watched[serial] = _Watched(serial, host.target.pid, elders)
        if (watched := self._watched[serial]).threads != threads:
            watched.threads = frozenset(threads)
            watched.elder_threads &= threads
            watched.batches = Counter({tid: watched.batches[tid] for tid in threads})
            birth, known = max(host.started, self._followed_until), watched.births
            watched.births = {tid: known.get(tid, birth) for tid in threads - watched.elder_threads}
        return watched

    def _add_news(self, watched: _Watched, news: HeapNews) -> None:
        thread = self._index(watched, news.tid)
        for time_ns, gauge, size in news.levels:
            self._readings.add((time_ns, thread, gauge, size))
        for time_ns, span, longest, error, number, kind in news.pauses:
            self._collections.add((time_ns, span, longest, error, thread, number, kind, True))
        watched.counted[news.tid] = news.counted_from, news.counted_until
        (watched.counting.add if news.goes_on else watched.counting.discard)(news.tid)

    def _index(self, watched: _Watched, tid: int) -> int:
        return self._keys.setdefault((watched.serial, tid), len(self._keys))

    def _listed(self, rows: NDArray[np.void], listing: Listing) -> NDArray[np.void]:
        """Without what was read of a pid after it had passed to another program."""
        keys, threads = list(self._keys), np.full(len(self._keys), -1, np.int32)
        ends = np.array([self._watched[serial].ended for serial, _ in keys], np.int64)
        rows = rows.compress(rows["time_ns"] <= ends.clip(max=self.ended_ns)[rows["thread"]])
        for index in np.unique(rows["thread"]).tolist():
            if listing.knows(keys[index][0]):
                threads[index] = listing.thread(*keys[index])
        rows["thread"] = threads[rows["thread"]]
        return rows.compress(rows["thread"] >= 0)

    def _counted(self, listing: Listing) -> dict[int, tuple[int, int]]:
        """By the window's threads. A later reading counts what the last was too early for."""
        has_ended = self.ended_ns < END_OF_TIME
        return {
            thread: (start, end if has_ended or tid not in watched.counting else END_OF_TIME)
            for watched in self._watched.values()
            for tid, (start, end) in watched.counted.items()
            if (thread := listing.listed(watched.serial, tid)) >= 0
        }

    def _forget_window(self, listing: Listing, estimated: set[int]) -> None:
        """What has ended is kept for one more window, since its samples may be walked late."""
        self._keys = {}
        self._watched = {serial: x for serial, x in self._watched.items() if listing.knows(serial)}
        for watched in self._watched.values():
            # Should its heap be found later, what was estimated must not be counted again.
            for tid in [
                x for x in watched.births if listing.listed(watched.serial, x) in estimated
            ]:
                del watched.births[tid]
                watched.elder_threads.add(tid)
            for tid in watched.counted.keys() - watched.threads:
                if listing.listed(watched.serial, tid) < 0:
                    del watched.counted[tid]
                    watched.counting.discard(tid)
