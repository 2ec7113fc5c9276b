"""An image that behaves as a process does: it collects, replaces its code, and ends."""

from collections.abc import Callable
from functools import cache

from tests.heap.image import Space, StackFrame, load
from tests.heap.replay import Replay
from truestack.model.frames import Frame
from truestack.runtimes.v8.heap.code_objects import CodeFinder, CodeHeader
from truestack.runtimes.v8.heap.heaps import Heaps
from truestack.runtimes.v8.heap.memory import Memory
from truestack.runtimes.v8.heap.script_list import ScriptLists

_IDLE, _MARK_COMPACT, _TEAR_DOWN = 0, 2, 4
_SCRIPT_ID = 68


@cache
def _explored(node: int | str) -> tuple[Memory, CodeFinder, dict[str, StackFrame]]:
    """Another reader finds the places to edit, so that the one under test learns nothing."""
    image = load(node)
    other = Replay(image.facts, Space(image).read)
    stack = {shown.function.name: x for x in image.frames for shown in other.frames([x])}
    memory = other.reader.memory
    return memory, CodeFinder(memory, Heaps(memory)), stack | {"regexp": image.frames[0]}


class Process:
    """Its reader has met its heap, but none of its code."""

    def __init__(self, node: int | str) -> None:
        self.image = image = load(node)
        self.space = Space(image)
        self.on_read: Callable[[int], None] = lambda address: None
        self.replay = Replay(image.facts, self._read)
        self.survey = self.replay.survey

        self.memory, self._finder, self._stack = _explored(node)
        self._heap = self.header("regexp").heap
        self._scripts = ScriptLists(self.memory).last(self._heap, 2)
        self._counter = self._heap.address + self.memory.layout.heap_full_collections

        self.replay.reader.heaps.holding(image.frames[0].address)
        self.survey()

    def frame(self, name: str) -> StackFrame:
        return self._stack[name]

    def header(self, name: str) -> CodeHeader:
        return self._finder.around(self.frame(name).address)

    def outermost(self, name: str) -> Frame | None:
        """What is shown for the frame that had this name when the image was captured."""
        return next(reversed(self.replay.frames([self.frame(name)])), None)

    def sure_name(self, name: str) -> str | None:
        frame = self.outermost(name)
        return None if frame is None or frame.unsure else frame.function.name

    def settle(self) -> None:
        for _ in range(3):
            self.survey(seconds=2)

    def begin_collection(self) -> None:
        self.space.put(self._counter - 24, _MARK_COMPACT, 4)
        for counter in (self._counter, self._counter + 4):
            self.space.put(counter, self.space.word(counter) + 1, 4)

    def end_collection(self) -> None:
        self.space.put(self._counter - 24, _IDLE, 4)

    def collect(self) -> None:
        self.begin_collection()
        self.end_collection()

    def free(self, name: str) -> None:
        self.space.put(self.header(name).start - self.memory.build.stream_header, 0)

    def rename(self, old: str, new: str) -> None:
        """Every string with that text."""
        stored = len(old).to_bytes(4, "little") + old.encode("latin-1")
        places = [start + data.find(stored) for start, data in self.image.pieces if stored in data]
        assert places
        for place in places:
            self.space.write(place + 4, new.encode("latin-1"))

    def compile_scripts_again(self) -> None:
        """The worst case: new scripts of the same shape, each object in its forebear's place."""
        for script in self._scripts:
            place = script - 1 + _SCRIPT_ID
            self.space.put(place, self.space.word(place) + 2, 4)

    def start_another_worker(self) -> None:
        """It gets all the same addresses, and numbers its scripts alike."""
        place = self._heap.isolate + self.memory.layout.isolate_thread
        self.space.put(place, self.space.word(place) + 1, 4)

    def tear_down(self) -> None:
        self.space.put(self._counter - 24, _TEAR_DOWN, 4)

    def exit(self) -> None:
        self.space.ranges.clear()

    def _read(self, address: int, size: int) -> bytes | None:
        self.on_read(address)
        return self.space.read(address, size)
