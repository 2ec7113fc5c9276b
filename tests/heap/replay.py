"""Asks a HeapReader about a stack, as the walk and the source of code do."""

from collections.abc import Callable, Iterable

from tests.heap.image import StackFrame
from truestack.model.code import CodeAddress, FoundCode, InterpreterFrame
from truestack.model.frames import Frame
from truestack.model.reports import Reports
from truestack.model.source_versions import SourceTexts
from truestack.runtimes.v8.code import MachineCode, ProcessContext
from truestack.runtimes.v8.heap.build import Build, Facts
from truestack.runtimes.v8.heap.heaps import Heap
from truestack.runtimes.v8.heap.memory import Memory
from truestack.runtimes.v8.heap.reader import HeapReader
from truestack.runtimes.v8.heap.sightings import Interval
from truestack.runtimes.v8.scripts import Scripts

Read = Callable[[int, int], bytes | None]


class Replay:
    def __init__(self, facts: Facts, read: Read) -> None:
        def instructions(code: MachineCode) -> bytes | None:
            return read(code.start, code.size)

        build, reports = Build(facts), Reports(SourceTexts())
        context = ProcessContext(build.arch, reports, instructions, set())
        scripts = Scripts(reports, lambda path: None)
        self.reader = HeapReader(Memory(build, read), context, scripts)
        self._time, self._epochs = 0, dict[Heap, int]()

    def survey(self, seconds: float = 0.01) -> None:
        """What is asked next was sampled since the survey before, this long ago."""
        epochs, now = self.reader.heaps.survey(), self._time + int(seconds * 1e9)
        self.reader.surveyed(epochs, now)
        self.reader.enter(Interval(self._epochs, epochs, self._time))
        self._time = now
        self._epochs = {heap: epoch for heap, epoch in epochs.items() if not heap.has_ended}

    def found(self, frame: StackFrame) -> FoundCode | None:
        if frame.is_builtin:
            return _decoded(self.reader.context.interpreter_frame, frame)
        found = self.reader.code_at(CodeAddress(frame.address, frame.is_return))
        return found and (_decoded(found.witness, frame) or found)

    def frames(self, stack: Iterable[StackFrame]) -> list[Frame]:
        shown = []
        for frame in stack:
            if found := self.found(frame):
                found.code.step(found.offset, not frame.is_return)
                named = found.code.frames(found.offset)
                shown += [each._replace(unsure=each.unsure or found.doubt) for each in named]
        return shown


def _decoded(layout: InterpreterFrame | None, frame: StackFrame) -> FoundCode | None:
    if layout is None:
        return None
    slots = (frame.slots[slot.offset] & slot.mask for slot in layout.slots)
    found = layout.decode(*slots, *(None for _ in layout.registers))
    return found if isinstance(found, FoundCode) else None
