"""What the numbers of agents/node/context.js stand for: requests, and a program's own labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from truestack.model.builder import ProfileBuilder
from truestack.model.events import END_OF_TIME
from truestack.model.metrics import NO_LABELS, ROUTE, UNSURE, Labels
from truestack.pipeline.hooks.ring import Kind, Records
from truestack.pipeline.hooks.vocabulary import Vocabulary

# The values of the label UNSURE.
IN_CALLBACK = "in a callback, which may be doing another's work"
AFTER_RESPONSE = "after the response, so it may be another request's work"
IN_QUEUE = "in a shared queue or batch, so it may be another's work"
SUMMED = "short waits of several routes were summed"

_IS_UNSURE, _IN_REQUEST, _HAS_HANDED_BACK = 1, 2, 4
_SHARING = [Kind.WENT_ON, Kind.SHARED, Kind.TOOK_ON]
_DEFINING = [Kind.BEGAN, Kind.ROUTED, Kind.ANSWERED, Kind.LABELLED, Kind.SCOPED, *_SHARING]
# A context of a request that has ended is forgotten once between one and two times as many others
# have been met since it last ran. More requests than this are not open at once.
_GENERATION = 1 << 16


@dataclass(slots=True)
class Sharing:
    """What agents/native/node_queues.c has seen of work that was done for others."""

    # Whatever it did after handing its own result back may be theirs.
    went_on: bool = False
    # So may all that it began up to this time.
    until: int = -1


@dataclass(slots=True, eq=False)
class Request:
    # 0 once it is known that it will only be counted.
    id: int
    start: int
    # The method and the path, until the route has been made of them or a framework has told it.
    route: bytes | str
    end: int = END_OF_TIME
    labels: Labels = NO_LABELS
    # Some sample has its id, so it must get a row of its own.
    is_cited: bool = False
    # It had no answer when the program or the recording ended.
    is_open: bool = False
    sharing: Sharing | None = None


class Context(NamedTuple):
    request: Request | None
    labels: Labels = NO_LABELS
    # Why it may be wrong.
    doubt: str | None = None
    has_handed_back: bool = False


class Contexts:
    """Those of one isolate."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._open: dict[int, Request] = {}
        self._lasting: dict[int, Context] = {}
        self._young: dict[int, Context] = {}
        self._old: dict[int, Context] = {}
        # Of the labels outside requests.
        self._sharing: dict[Labels, Sharing] = {}

    def take(self, records: Records) -> list[Request]:
        """Gives the requests that have been answered."""
        vocabulary, answered = self._vocabulary, []
        for kind, number, parent, time, text in records.with_texts(_DEFINING):
            if kind == Kind.BEGAN:
                self._begin(number, Request(vocabulary.new_request_id(), time, text))
            elif kind == Kind.SCOPED:
                self._scope(number, self.find(parent), vocabulary.labels(text))
            elif kind in _SHARING:
                self._share(kind, self.find(number), self.find(parent), time)
            elif kind == Kind.ANSWERED:
                if number in self._open:
                    answered.append(self._end(number, time))
            elif (context := self.find(number)) and (request := context.request):
                if kind == Kind.ROUTED:
                    request.route = vocabulary.pattern(text)
                else:
                    request.labels = _merged(request.labels, vocabulary.labels(text))
        return answered

    def end_open_requests(self, time: int) -> list[Request]:
        for request in self._open.values():
            request.is_open = True
        return [self._end(number, time) for number in list(self._open)]

    def find(self, number: int) -> Context | None:
        key = number & ~(_IS_UNSURE | _HAS_HANDED_BACK)
        flags = IN_CALLBACK if number & _IS_UNSURE else None, bool(number & _HAS_HANDED_BACK)
        if request := self._open.get(key):
            return Context(request, NO_LABELS, *flags)
        found = self._young.get(key) or self._lasting.get(key)
        if found is None and (found := self._old.get(key)):
            self._remember(key, found)
        return Context(found.request, found.labels, *flags) if found and number != key else found

    def find_all(self, numbers: NDArray[np.integer[Any]]) -> list[Context | None]:
        listed: list[int] = numbers.tolist()
        found = {number: self.find(number) for number in set(listed)}
        return [found[number] for number in listed]

    def route_of(self, request: Request) -> str:
        """One that the program has set counts before all."""
        if request.labels and (given := dict(request.labels).get(ROUTE)):
            return given
        route = request.route
        return self._vocabulary.path(route) if isinstance(route, bytes) else route

    def label(
        self,
        builder: ProfileBuilder,
        samples: NDArray[np.void],
        rows: NDArray[np.intp],
        contexts: Sequence[Context | None],
    ) -> None:
        """Gives these rows of `samples` the labels and the request of their contexts."""
        ids: dict[tuple[str | None, Labels, Labels, str | None], int] = {}
        labels, requests = samples["labels"][rows], np.zeros(len(rows), np.uint32)
        times = samples["time_ns"][rows].tolist()
        for place, (context, time) in enumerate(zip(contexts, times, strict=True)):
            if context is None:
                continue
            request, route, shared = context.request, None, NO_LABELS
            doubt = context.doubt
            sharing = request.sharing if request else self._sharing.get(context.labels)
            if sharing and (time <= sharing.until or (sharing.went_on and context.has_handed_back)):
                doubt = doubt or IN_QUEUE
            if request is not None:
                route, shared = self.route_of(request), request.labels
                doubt = AFTER_RESPONSE if time > request.end else doubt
                requests[place], request.is_cited = request.id, True
            if (key := (route, shared, context.labels, doubt)) not in ids:
                named = {ROUTE: route, **dict(shared), **dict(context.labels), UNSURE: doubt}
                ids[key] = builder.labels({k: v for k, v in named.items() if v is not None})
            labels[place] = ids[key]
        samples["labels"][rows], samples["request"][rows] = labels, requests

    def label_waits(
        self, builder: ProfileBuilder, samples: NDArray[np.void], contexts: Sequence[Context | None]
    ) -> None:
        """As `label`, for awaited time. A sum of short waits has the context of its last.

        That one's labels are doubted if its stack has had others too.
        """
        self.label(builder, samples, np.arange(len(samples)), contexts)
        is_sum = samples["count"] > 1
        pairs = np.unique(samples["stack"].astype(np.int64) << 32 | samples["labels"])
        stacks, kinds = np.unique(pairs >> 32, return_counts=True)
        rows = np.flatnonzero(is_sum & np.isin(samples["stack"], stacks[kinds > 1]))
        doubted = [(x := contexts[row]) and x._replace(doubt=SUMMED) for row in rows.tolist()]
        self.label(builder, samples, rows, doubted)
        samples["request"][is_sum] = 0

    def _begin(self, number: int, request: Request) -> None:
        # The news of an answer may have been lost.
        if len(self._open) >= _GENERATION:
            del self._open[next(iter(self._open))]
        self._open[number] = request

    def _end(self, number: int, time: int) -> Request:
        request = self._open.pop(number)
        request.end = max(time, request.start)
        self._remember(number, Context(request))
        return request

    def _share(self, kind: int, worker: Context | None, other: Context | None, time: int) -> None:
        # Code without labels often waits for labelled work that is rightly so.
        if worker is None or (other is None and kind != Kind.WENT_ON):
            return
        if request := worker.request:
            if other and other.request is request:
                return
            sharing = request.sharing = request.sharing or Sharing()
        elif other and (other.request or not set(other.labels) <= set(worker.labels)):
            if len(self._sharing) >= _GENERATION:
                return
            sharing = self._sharing.setdefault(worker.labels, Sharing())
        else:
            return
        if kind == Kind.WENT_ON:
            sharing.went_on = True
        else:
            sharing.until = max(sharing.until, time if kind == Kind.SHARED else END_OF_TIME)

    def _scope(self, number: int, parent: Context | None, labels: Labels) -> None:
        if not number & _IN_REQUEST:
            if len(self._lasting) < _GENERATION:
                self._lasting[number] = Context(None, labels)
        elif parent is None:
            self._remember(number, Context(None, labels))
        else:
            self._remember(number, Context(parent.request, _merged(parent.labels, labels)))

    def _remember(self, number: int, context: Context) -> None:
        if len(self._young) >= _GENERATION:
            self._young, self._old = {}, self._young
        self._young[number] = context


def _merged(earlier: Labels, later: Labels) -> Labels:
    return tuple(sorted(dict(earlier + later).items())) if earlier else later
