"""Decides when the shapes at a place are read, so that reading them costs the recorder little."""

import time
from collections.abc import Callable, Iterable, Iterator

from truestack.model.frames import Frame, Function
from truestack.model.shapes import add_shapes, spot_of
from truestack.runtimes.target import Host
from truestack.runtimes.v8.functions import JsFunction
from truestack.runtimes.v8.heap.memory import Memory
from truestack.runtimes.v8.heap.objects import FunctionKey
from truestack.runtimes.v8.heap.shapes.reader import Question, ShapeReader

# A queue takes no more than one part in this many of the time, beyond what it is granted at first.
_REST, _GRANTED_SECONDS = 100, 0.05
_MOST_WAITING, _MOST_AT_ONCE, _MOST_KEPT = 256, 16, 1024

KeyedFunctions = Iterable[tuple[FunctionKey, JsFunction]]


class ShapeQueue:
    """Its answers go to the host's reports."""

    def __init__(
        self,
        host: Host,
        new_memory: Callable[[], Memory | None],
        functions: Callable[[set[Function]], KeyedFunctions],
        *,
        megamorphic: bool,
    ) -> None:
        """`functions` gives those that have one of some identities."""
        self._host, self._new_memory, self._functions = host, new_memory, functions
        self._megamorphic = megamorphic
        self._reader: ShapeReader | None = None
        self._waiting: dict[Frame, None] = {}
        self._paid_until = 0.0

    def add(self, frames: Iterable[Frame]) -> None:
        for frame in frames:
            if len(self._waiting) < _MOST_WAITING and spot_of(frame) and not frame.unsure:
                self._waiting[Frame(*frame[:3])] = None

    def serve(self) -> None:
        now = time.monotonic()
        if not self._waiting or self._paid_until > now + _REST * _GRANTED_SECONDS:
            return
        if self._reader is None and (memory := self._new_memory()):
            self._reader = ShapeReader(memory)
        if self._reader is None:
            self._waiting.clear()
            return
        began, known = time.thread_time(), self._host.reports.shapes
        questions, ranges = list(self._questions()), self._host.target.mapped_ranges()
        for frame, seen in self._reader.read(questions, ranges, megamorphic=self._megamorphic):
            add_shapes(known, {spot: seen} if (spot := spot_of(frame)) else {})
        for spot in list(known)[:-_MOST_KEPT]:
            del known[spot]
        self._paid_until = max(self._paid_until, now) + _REST * (time.thread_time() - began)

    def _questions(self) -> Iterator[Question]:
        """The latest, since a place that matters is asked about again."""
        count = min(len(self._waiting), _MOST_AT_ONCE)
        frames = [self._waiting.popitem()[0] for _ in range(count)]
        by_key = dict(self._functions({frame.function for frame in frames}))
        for key, function in by_key.items():
            yield from (Question(at, function, key) for at in frames if at[0] == function.identity)
