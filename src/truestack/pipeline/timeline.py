"""Puts one process's changes and samples, which arrive from many places, in order of time."""

import heapq
from collections.abc import Callable
from itertools import count
from typing import Any

from truestack.model.events import END_OF_TIME
from truestack.unwind.walk import SampleQueue


class Timeline:
    """Changes of one time keep the order in which they came, and go before its samples.

    A change from before the time that has been reached is played first at the next `advance`.
    """

    def __init__(self) -> None:
        self._arrivals = count()
        self._changes: list[tuple[int, int, Callable[[Any], None], Any]] = []
        self._samples: list[tuple[int, int, SampleQueue]] = []

    @property
    def oldest_sample(self) -> int:
        return self._samples[0][0] if self._samples else END_OF_TIME

    @property
    def queues(self) -> list[SampleQueue]:
        return [queue for _, _, queue in self._samples]

    def add_change(self, time: int, apply: Callable[[Any], None], change: object) -> None:
        heapq.heappush(self._changes, (time, next(self._arrivals), apply, change))

    def add_samples(self, queue: SampleQueue) -> None:
        if (time := queue.next_time) is not None:
            heapq.heappush(self._samples, (time, next(self._arrivals), queue))

    def advance(self, until: int, walk: Callable[[SampleQueue, int], None]) -> None:
        """Plays everything before `until`. `walk` takes from a queue the samples before a time."""
        changes, samples = self._changes, self._samples
        while True:
            is_due = bool(changes) and (changes[0][0] < until or until == END_OF_TIME)
            limit = changes[0][0] if is_due else until
            while samples and samples[0][0] < limit:
                queue = heapq.heappop(samples)[2]
                walk(queue, limit)
                self.add_samples(queue)
            if not is_due:
                return
            _, _, apply, change = heapq.heappop(changes)
            apply(change)

    def clear(self) -> None:
        self._changes.clear()
