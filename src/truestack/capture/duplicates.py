"""A thread that starts while we attach may inherit our perf events, and also get its own."""

import numpy as np
from numpy.typing import NDArray

from truestack.model.events import Batch, Exited, Samples, TaskEvent


class DuplicateFilter:
    """For each thread and CPU, keeps the samples of the first perf event that gave one."""

    def __init__(self, cpu_of_event: list[int]) -> None:
        self._cpu_of_event = cpu_of_event
        self._chosen: dict[int, dict[int, int]] = {}  # by thread, then CPU
        self._seen_ns = self._kept_ns = 0

    @property
    def kept_share(self) -> float:
        return self._kept_ns / self._seen_ns if self._seen_ns else 1

    def remove(self, batch: Batch) -> Batch:
        rows = batch.samples.rows
        wanted: NDArray[np.bool_] = np.array(
            [
                self._chosen.setdefault(tid, {}).setdefault(self._cpu_of_event[event], event)
                == event
                for tid, event in rows[["tid", "event"]].tolist()
            ],
            bool,
        )
        self._seen_ns += int(rows["weight_ns"].sum())
        rows = rows[wanted]
        rows["event"] = 0
        self._kept_ns += int(rows["weight_ns"].sum())
        # The duplicate of a fork or a mapping follows it at once, and differs only in its time.
        events: list[TaskEvent] = []
        for event in batch.events:
            if not events or event._replace(time=events[-1].time) != events[-1]:
                events.append(event)
            if isinstance(event, Exited):
                self._chosen.pop(event.tid, None)
        return batch._replace(events=events, samples=Samples(rows, batch.samples.data))
