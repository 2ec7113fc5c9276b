"""Lists a window's requests: the slow ones each in a row, and the rest summed."""

import heapq
from collections import deque
from collections.abc import Iterable

import numpy as np

from truestack.model.builder import ProfileBuilder
from truestack.model.metrics import ROUTE, Labels
from truestack.model.wall_time import REQUEST
from truestack.pipeline.hooks import hook_reasons
from truestack.pipeline.hooks.contexts import Contexts, Request

# Of one isolate in one window: the first requests, and each route's slowest among the rest.
FIRST_KEPT, SLOWEST_KEPT = 2000, 100
_SUMMED_OVER_NS = 250_000_000


class RequestLog:
    def __init__(self, contexts: Contexts) -> None:
        self._contexts = contexts
        # Those that were answered after the time up to which samples have come.
        self._early: deque[Request] = deque()
        self._kept: list[Request] = []
        self._slowest: dict[str, list[tuple[int, int, Request]]] = {}
        # By labels and period: the first one's start, their time together, and their number.
        self._sums: dict[tuple[Labels, int], tuple[int, int, int]] = {}

    def add(self, answered: Iterable[Request], until: int) -> None:
        self._early += answered
        while self._early and self._early[0].end <= until:
            request = self._early.popleft()
            if request.is_cited or request.is_open or len(self._kept) < FIRST_KEPT:
                self._kept.append(request)
            else:
                self._compete(request)

    @property
    def is_empty(self) -> bool:
        return not self._kept

    def fill(self, builder: ProfileBuilder, thread: int) -> None:
        alone = [*self._kept, *(each[2] for heap in self._slowest.values() for each in heap)]
        rows = [(self._labels(x), x.start, x.end - x.start, x.id, 1, x.is_open) for x in alone]
        rows += [(key[0], start, span, 0, n, False) for key, (start, span, n) in self._sums.items()]
        table = [
            (start, span, thread, builder.labels(dict(labels)), *rest)
            for labels, start, span, *rest in rows
        ]
        builder.tables["requests"].append(np.array(table, REQUEST))
        if any(each.is_open for each in alone):
            builder.note(hook_reasons.REQUESTS_OPEN)
        self._kept, self._slowest, self._sums = [], {}, {}

    def _compete(self, request: Request) -> None:
        heap = self._slowest.setdefault(self._contexts.route_of(request), [])
        entry = request.end - request.start, request.id, request
        if len(heap) < SLOWEST_KEPT:
            heapq.heappush(heap, entry)
            return
        span, _, fastest = heapq.heappushpop(heap, entry)
        fastest.id = 0
        key = self._labels(fastest), fastest.start // _SUMMED_OVER_NS
        first, total, count = self._sums.get(key, (fastest.start, 0, 0))
        self._sums[key] = min(first, fastest.start), total + span, count + 1

    def _labels(self, request: Request) -> Labels:
        return (ROUTE, self._contexts.route_of(request)), *request.labels
