"""Ties the samples of libuv's thread pool to the JavaScript that queued their jobs."""

from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.model.builder import ProfileBuilder
from truestack.model.frames import Frame, Owner, marker
from truestack.model.profile import End
from truestack.pipeline.hooks.await_chains import Chains
from truestack.pipeline.hooks.contexts import Context, Contexts
from truestack.pipeline.hooks.isolate import Isolate, Reading, Window
from truestack.pipeline.hooks.ring import Kind
from truestack.pipeline.hooks.spans import SPAN, Spans, at_one_time

# Stands between the function that queued a job and the job.
QUEUED = marker("(on the thread pool)")

# A job is told of with its callback, which a busy loop puts off.
_LATEST_CALLBACK_NS = 5_000_000_000
_CONTEXT_BITS = 32
_ENTRY_OF_POOL = "worker"
_ENTRIES_OF_THREADS = ("start_thread", "start")
_HOOKS, _JOB_QUEUE = "node:internal/async_hooks", "node:internal/process/task_queues"
_TIMERS = "node:internal/timers"


class _Origin(NamedTuple):
    callers: int
    context: Context | None


class PoolWork:
    """The jobs of one isolate. agents/native/node_pool.c tells which thread ran each, and when."""

    def __init__(self, isolate: Isolate, chains: Chains, contexts: Contexts) -> None:
        self._isolate, self._chains, self._contexts = isolate, chains, contexts
        self._jobs: dict[int, Spans[_Origin]] = {}
        # For each recent batch: its end, and the tids and times of the process's other threads.
        self._samples: deque[tuple[int, NDArray[np.int32], NDArray[np.int64]]] = deque()

    @property
    def chains_in_use(self) -> list[int]:
        numbers = (np.unique(jobs.numbers >> _CONTEXT_BITS) for jobs in self._jobs.values())
        return [chain for each in numbers for chain in each.tolist()]

    def take(self, reading: Reading) -> None:
        samples, isolate = reading.samples, self._isolate
        is_other = (samples["pid"] == isolate.process.host.target.pid) & (
            samples["tid"] != isolate.tid
        )
        self._samples.append((reading.until, samples["tid"][is_other], samples["time"][is_other]))
        records = reading.records.of(Kind.POOL_JOB)
        for tid in np.unique(records["a"]).tolist():
            self._jobs.setdefault(tid, Spans(self._origins))
        if self._jobs:
            tids, times = (np.concatenate([each[at] for each in self._samples]) for at in (1, 2))
            for tid, jobs in self._jobs.items():
                jobs.add(
                    _spans(records[records["a"] == tid]), np.sort(times[tids == tid]), reading.until
                )
        while self._samples[0][0] < reading.until - _LATEST_CALLBACK_NS:
            self._samples.popleft()

    def amend(self, window: Window) -> None:
        builder, samples = window.builder, window.samples
        for tid, jobs in self._jobs.items():
            rows = window.rows(self._isolate.process, tid)
            rows = rows[at_one_time(builder, samples[rows]) & (samples["labels"][rows] == 0)]
            places, origins = jobs.holding(samples[rows])
            rows = rows[places]
            self._contexts.label(builder, samples, rows, [each.context for each in origins])
            self._splice(builder, samples, rows, [each.callers for each in origins])
            jobs.forget_before(window.until)

    def _origins(self, numbers: NDArray[np.uint64]) -> list[_Origin]:
        contexts = self._contexts.find_all(numbers & (1 << _CONTEXT_BITS) - 1)
        return list(map(_Origin, (numbers >> _CONTEXT_BITS).tolist(), contexts))

    def _splice(
        self,
        builder: ProfileBuilder,
        samples: NDArray[np.void],
        rows: NDArray[np.intp],
        chains: list[int],
    ) -> None:
        parents, items = builder.stacks.parents.copy(), builder.stacks.frames.copy()
        callers = {x: [builder.frame(each) for each in self._callers(x)] for x in set(chains)}
        nodes: dict[tuple[int, int], int] = {}
        for row, chain in zip(rows.tolist(), chains, strict=True):
            if samples["end"][row] != End.ROOT:
                continue
            if (key := (node := int(samples["stack"][row]), chain)) not in nodes:
                path = []
                while node >= 0:
                    path.append(int(items[node]))
                    node = int(parents[node])
                path.reverse()
                at = _depth_of_work([builder.frames[each].function.name for each in path])
                is_in_job = at < len(path)
                nodes[key] = builder.stacks.add(
                    [*path[:at], *callers[chain] * is_in_job, *path[at:]]
                )
            samples["stack"][row] = nodes[key]

    def _callers(self, chain: int) -> list[Frame]:
        """Without our hook, and without the loop over promise jobs, which lies outside awaiters."""
        frames: list[Frame] = []
        for frame in self._chains.frames(chain):
            if frame.function.owner is Owner.PROFILER:
                break
            while frame.function.file == _JOB_QUEUE and frames[-1].function.file == _TIMERS:
                frames.pop()
            if frame.function.file not in (_HOOKS, _JOB_QUEUE):
                frames.append(frame._replace(repeats=False))
        return [*frames, QUEUED]


def _spans(records: NDArray[np.void]) -> NDArray[np.void]:
    spans = np.zeros(len(records), SPAN)
    spans["start"], spans["end"] = (
        records["time"],
        records["time"] + records["wide"].astype(np.int64),
    )
    spans["of"] = records["b"].astype(np.uint64) << _CONTEXT_BITS | records["c"]
    return spans


def _depth_of_work(names: list[str]) -> int:
    """How many frames are the thread's own. In a stripped binary, libuv's has no name."""
    if _ENTRY_OF_POOL in names:
        return names.index(_ENTRY_OF_POOL) + 1
    return next((at + 2 for at, name in enumerate(names) if name in _ENTRIES_OF_THREADS), 0)
