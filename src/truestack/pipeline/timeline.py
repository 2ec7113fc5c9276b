"""Puts changes and samples, which arrive from many places, in order of time."""

import heapq
from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truestack.model.events import END_OF_TIME, Samples


class Timeline:
    def __init__(self, walk: Callable[[NDArray[np.void], bytes], None]) -> None:
        # The size of the stack copies that are waiting.
        self.held_bytes = 0
        self._walk = walk
        self._order = count()
        self._changes: list[tuple[int, int, Callable[[Any], None], Any]] = []
        self._samples: list[tuple[int, int, NDArray[np.void], bytes]] = []

    @property
    def oldest_sample(self) -> int:
        return self._samples[0][0] if self._samples else END_OF_TIME

    def add_change(self, time: int, apply: Callable[[Any], None], change: object) -> None:
        heapq.heappush(self._changes, (time, next(self._order), apply, change))

    def add_samples(self, samples: Samples) -> None:
        if len(samples.rows):
            rows = samples.rows[np.argsort(samples.rows["time"], kind="stable")]
            self.held_bytes += len(samples.data)
            self._hold(rows, samples.data)

    def advance(self, until: int) -> None:
        """Plays everything before `until`. A change goes before a sample of the same time."""
        changes, samples = self._changes, self._samples
        while True:
            limit = min(changes[0][0], until) if changes else until
            while samples and samples[0][0] < limit:
                _, _, rows, data = heapq.heappop(samples)
                due = int(np.searchsorted(rows["time"], limit))
                self._walk(rows[:due], data)
                if due < len(rows):
                    self._hold(rows[due:], data)
                else:
                    self.held_bytes -= len(data)
            if not changes or changes[0][0] > until or changes[0][0] == until != END_OF_TIME:
                return
            _, _, apply, change = heapq.heappop(changes)
            apply(change)

    def _hold(self, rows: NDArray[np.void], data: bytes) -> None:
        heapq.heappush(self._samples, (int(rows["time"][0]), next(self._order), rows, data))
