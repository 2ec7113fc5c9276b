"""Puts changes and samples, which arrive from many places, in order of time."""

import heapq
from collections.abc import Callable
from itertools import count
from typing import Any

from truestack.model.builder import ProfileBuilder
from truestack.model.events import END_OF_TIME, Samples
from truestack.unwind.walk import SampleQueue


class Timeline:
    """`walk` takes from a queue the samples before a time."""

    def __init__(self, builder: ProfileBuilder, walk: Callable[[SampleQueue, int], None]) -> None:
        # The size of the stack copies that are waiting.
        self.held_bytes = 0
        self._builder, self._walk = builder, walk
        self._order = count()
        self._changes: list[tuple[int, int, Callable[[Any], None], Any]] = []
        self._samples: list[tuple[int, int, SampleQueue]] = []

    @property
    def oldest_sample(self) -> int:
        return self._samples[0][0] if self._samples else END_OF_TIME

    def add_change(self, time: int, apply: Callable[[Any], None], change: object) -> None:
        heapq.heappush(self._changes, (time, next(self._order), apply, change))

    def add_samples(self, samples: Samples) -> None:
        if len(samples.rows):
            queue = SampleQueue(samples)
            self.held_bytes += queue.data_size
            self._hold(queue)

    def advance(self, until: int) -> None:
        """Plays everything before `until`. A change goes before a sample of the same time."""
        changes, samples = self._changes, self._samples
        while True:
            is_due = bool(changes) and (changes[0][0] < until or until == END_OF_TIME)
            limit = changes[0][0] if is_due else until
            while samples and samples[0][0] < limit:
                queue = heapq.heappop(samples)[2]
                self._walk(queue, limit)
                self._hold(queue)
            if not is_due:
                return
            _, _, apply, change = heapq.heappop(changes)
            apply(change)

    def _hold(self, queue: SampleQueue) -> None:
        if (time := queue.next_time) is not None:
            heapq.heappush(self._samples, (time, next(self._order), queue))
        else:
            self.held_bytes -= queue.data_size
            self._builder.add_samples(queue.walked)
