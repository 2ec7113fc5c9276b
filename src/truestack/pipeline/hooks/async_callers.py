"""Puts into the stack of each sample in a promise job the functions that waited for that job."""

import numpy as np
from numpy.typing import NDArray

from truestack.model.builder import ProfileBuilder
from truestack.model.events import END_OF_TIME
from truestack.model.frames import Frame
from truestack.model.frames import Kind as FrameKind
from truestack.model.metrics import Metric
from truestack.model.passes import nearest
from truestack.pipeline.hooks.await_chains import NOT_SEEN, Chains
from truestack.pipeline.hooks.isolate import Isolate, Reading, Window
from truestack.pipeline.hooks.ring import Kind

# V8 calls its hook before and after each of these builtins.
_JOBS = {"PromiseFulfillReactionJob", "PromiseRejectReactionJob", "PromiseResolveThenableJob"}
_JOB = np.dtype([("start", "<i8"), ("end", "<i8"), ("chain", "<u4")])
# Blocked samples come only at the cut, so a job that is this long is kept in case it has one.
_MAY_HAVE_BLOCKED_NS = 500_000
_BLOCKED_SAMPLES_LAG_NS = 2_000_000_000
# Without perf_event, the ends of a blocked sample are known only roughly.
_SHARE_THAT_PLACES_A_WAIT = 0.75


class AsyncCallers:
    """A sample has a chain only if its stack shows a job, and its time lies between the hook's
    two calls for one. Both times are read from one clock while the thread is at that place.
    """

    def __init__(self, isolate: Isolate, chains: Chains) -> None:
        self._isolate, self._chains = isolate, chains
        # Those that a sample needs, or may; and those whose samples may be still to come.
        self._kept: list[NDArray[np.void]] = []
        self._recent = self._running = np.zeros(0, _JOB)
        self._sample_times = np.zeros(0, np.int64)

    @property
    def chains_in_use(self) -> list[int]:
        chains: list[int] = np.unique(self._all_jobs()["chain"]).tolist()
        return chains

    def take(self, reading: Reading) -> None:
        records, samples = reading.records.of(Kind.JOB), reading.samples
        new = np.zeros(len(records), _JOB)
        new["start"], new["chain"] = records["time"], records["a"]
        new["end"] = new["start"] + records["wide"].astype(np.int64)
        running = reading.records.running
        self._running = np.array([(running[0], END_OF_TIME, running[1])] if running else [], _JOB)

        its_times = samples["time"][samples["tid"] == self._isolate.tid]
        times = np.sort(np.concatenate([self._sample_times, its_times]))
        jobs = np.concatenate([self._recent, new])
        is_over = jobs["end"] < reading.until
        is_sampled = times.searchsorted(jobs["start"]) < times.searchsorted(jobs["end"], "right")
        is_long = jobs["end"] - jobs["start"] >= _MAY_HAVE_BLOCKED_NS
        if (is_kept := is_over & (is_sampled | is_long)).any():
            self._kept.append(jobs[is_kept])
        self._recent = jobs[~is_over]
        self._sample_times = times[times >= reading.until - _MAY_HAVE_BLOCKED_NS]

    def amend(self, window: Window) -> None:
        if len(rows := window.rows(self._isolate.process, self._isolate.tid)):
            self._splice(window, rows)
        since = window.until - _BLOCKED_SAMPLES_LAG_NS
        self._kept = [left for jobs in self._kept if len(left := jobs[jobs["end"] >= since])]

    def _all_jobs(self) -> NDArray[np.void]:
        """In order. A job that has just ended may come twice, and then its true end counts."""
        jobs = np.concatenate([self._running, *self._kept, self._recent])
        return jobs[np.argsort(jobs["start"], kind="stable")]

    def _splice(self, window: Window, rows: NDArray[np.intp]) -> None:
        builder, samples = window.builder, window.samples
        parents, frames = builder.stacks.parents.copy(), builder.stacks.frames.copy()
        job_nodes = nearest(parents, np.array(list(map(_is_job, builder.frames)), bool)[frames])
        rows = rows[samples["stack"][rows] >= 0]
        rows = rows[job_nodes[samples["stack"][rows]] >= 0]
        keys = samples["stack"][rows].astype(np.int64) << 32 | self._chains_of(samples[rows])
        distinct, which = np.unique(keys, return_inverse=True)
        named = {x: self._callers(builder, x) for x in np.unique(distinct & 0xFFFFFFFF).tolist()}
        nodes = []
        for key in distinct.tolist():
            node, chain = divmod(key, 1 << 32)
            above, inner = int(parents[job_nodes[node]]), []
            while node != above:
                inner.append(int(frames[node]))
                node = int(parents[node])
            nodes.append(builder.stacks.add([*named[chain], *reversed(inner)], above))
        samples["stack"][rows] = np.array(nodes, np.int32)[which]

    def _chains_of(self, samples: NDArray[np.void]) -> NDArray[np.int64]:
        if not len(jobs := self._all_jobs()):
            return np.full(len(samples), NOT_SEEN)
        start = samples["time_ns"]
        length = np.where(samples["metric"] == Metric.BLOCKED, samples["value"], 0)
        its = jobs[np.maximum(jobs["start"].searchsorted(start + length // 2, "right") - 1, 0)]
        overlap = np.minimum(its["end"], start + length) - np.maximum(its["start"], start)
        is_inside = overlap >= _SHARE_THAT_PLACES_A_WAIT * length
        return np.where(is_inside, its["chain"], NOT_SEEN).astype(np.int64)

    def _callers(self, builder: ProfileBuilder, chain: int) -> list[int]:
        return [builder.frame(each._replace(repeats=False)) for each in self._chains.frames(chain)]


def _is_job(frame: Frame) -> bool:
    return frame.function.kind is FrameKind.BUILTIN and frame.function.name in _JOBS
