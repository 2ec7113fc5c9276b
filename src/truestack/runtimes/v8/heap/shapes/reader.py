"""Answers which shapes some places in the source have met, from the memory of one process."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from truestack.errors import FormatError
from truestack.model.frames import Frame
from truestack.model.shapes import SeenShapes
from truestack.runtimes.v8.functions import JsFunction
from truestack.runtimes.v8.heap.heaps import Heap, Heaps
from truestack.runtimes.v8.heap.memory import Memory
from truestack.runtimes.v8.heap.objects import FunctionKey, Objects
from truestack.runtimes.v8.heap.script_list import LivingScripts, ScriptLists
from truestack.runtimes.v8.heap.shapes.accesses import Access, accesses, find_function
from truestack.runtimes.v8.heap.shapes.feedback import cached_maps, find_vectors, listed_maps
from truestack.runtimes.v8.heap.shapes.maps import MapReader

_MOST_SHAPES = 8
# Equal shapes are listed once, so more maps are looked at than shapes are kept.
_MOST_MAPS = 32


class Question(NamedTuple):
    at: Frame
    function: JsFunction
    key: FunctionKey


class _Site(NamedTuple):
    at: Frame
    # The pointer to its function.
    function: int
    access: Access


class ShapeReader:
    """It shares nothing with the naming of frames, which no fault here can thus disturb."""

    def __init__(self, memory: Memory) -> None:
        self._memory, self._heaps, self._lists = memory, Heaps(memory), ScriptLists(memory)

    def read(
        self, questions: Sequence[Question], ranges: Sequence[tuple[int, int]], *, megamorphic: bool
    ) -> Iterator[tuple[Frame, SeenShapes]]:
        """Places that are known to be `megamorphic` spare the search for their vectors.

        A frame does not say which isolate ran it, so each that has its function answers.
        """
        self._heaps.survey()
        for heap in self._heaps.among(ranges):
            epoch = heap.refresh()
            objects = Objects(self._memory, heap, LivingScripts(self._lists, heap).__contains__)
            sites = [site for each in questions for site in self._sites(each, heap, objects)]
            vectors = None
            if sites and not megamorphic:
                functions = [site.function for site in sites]
                vectors = find_vectors(self._memory, self._heaps, heap, ranges, functions)
            maps, answers = MapReader(self._memory, objects), []
            for at, function, access in sites:
                own = None if vectors is None else vectors.get(function, [])
                with suppress(FormatError):
                    if seen := self._seen(heap, access, own, maps):
                        answers.append((at, seen))
            # A full collection moves and frees maps.
            if epoch % 2 == 0 and heap.refresh() == epoch:
                yield from answers

    def _sites(self, question: Question, heap: Heap, objects: Objects) -> list[_Site]:
        at, function, key = question
        with suppress(FormatError):
            shared = find_function(self._memory, self._lists, heap, objects, key)
            if shared is not None and shared.bytecode is not None:
                return [
                    _Site(at, shared.pointer, access)
                    for access in accesses(self._memory, shared.bytecode)
                    if function.locate(access.position) == at[:3]
                ]
        return []

    def _seen(
        self, heap: Heap, access: Access, vectors: Sequence[int] | None, maps: MapReader
    ) -> SeenShapes | None:
        lists = [listed_maps(self._memory, vector, access.slot) for vector in vectors or ()]
        is_megamorphic = vectors is None or None in lists
        if not is_megamorphic:
            pointers = list(dict.fromkeys(each for listed in lists for each in listed or ()))
        elif access.name is not None:
            pointers = cached_maps(self._memory, heap, access.name, is_store=access.is_store)
        else:
            return None
        if len(pointers) < 2:
            return None
        shapes = tuple(dict.fromkeys(map(maps.shape, pointers[:_MOST_MAPS])))[:_MOST_SHAPES]
        name = None if access.name is None else maps.name(access.name)
        return SeenShapes(name, len(pointers), shapes, is_megamorphic)
