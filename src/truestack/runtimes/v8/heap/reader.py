"""Answers what ran at an address, or in an interpreter's frame, from the memory of one process."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from copy import copy
from functools import partial

from truestack.errors import FormatError
from truestack.model.code import CodeAddress, FoundCode, InterpreterFrame
from truestack.runtimes.v8 import interpreter_frame
from truestack.runtimes.v8.code import JsCode, MachineCode, ProcessContext
from truestack.runtimes.v8.heap.code_kinds import CLOSURE, SightedBytecode, View, sighted
from truestack.runtimes.v8.heap.code_objects import CodeFinder
from truestack.runtimes.v8.heap.copying import Copier
from truestack.runtimes.v8.heap.evidence import Evidence
from truestack.runtimes.v8.heap.function_index import FunctionIndex
from truestack.runtimes.v8.heap.heap_reasons import UNPROVED
from truestack.runtimes.v8.heap.heaps import Heap, Heaps
from truestack.runtimes.v8.heap.logged_code import with_tables
from truestack.runtimes.v8.heap.memory import Memory
from truestack.runtimes.v8.heap.objects import Bytecode, Objects
from truestack.runtimes.v8.heap.regexps import InterpretedRegExps
from truestack.runtimes.v8.heap.script_list import LivingScripts, ScriptLists
from truestack.runtimes.v8.heap.scripts import HeapFunctions
from truestack.runtimes.v8.heap.sightings import Interval, Sighting, Sightings
from truestack.runtimes.v8.scripts import Scripts


class HeapReader:
    """Answers for the samples of the interval that it last entered."""

    def __init__(self, memory: Memory, context: ProcessContext, scripts: Scripts) -> None:
        self.memory, self.heaps = memory, Heaps(memory)
        plain = interpreter_frame.INTERPRETER_FRAMES[context.arch]
        frame = plain._replace(slots=(CLOSURE, *plain.slots), decode=self._interpreted)
        self.context = context._replace(interpreter_frame=frame)
        self.regexps = InterpretedRegExps(memory, self.heaps)
        self._finder = CodeFinder(memory, self.heaps)
        self.functions = HeapFunctions(memory, scripts)
        self._code, self._bytecode = Sightings(self._look_for_code), Sightings(self._look_at)
        # With the epoch of each.
        self._views: dict[Heap, tuple[int, View]] = {}
        self._lists = ScriptLists(memory)
        self._evidence = Evidence()
        self._discoveries = 0
        self._indexes: dict[Heap, FunctionIndex] = {}

    def enter(self, interval: Interval) -> None:
        self._code.enter(interval)
        self._bytecode.enter(interval)
        self._evidence.enter(interval)
        # They may hold objects that were already dead.
        self._views = {}
        self._indexes = {heap: x for heap, x in self._indexes.items() if not heap.has_ended}

    def surveyed(self, heaps: Iterable[Heap], time: int) -> None:
        for index in self._indexes.values():
            index.is_stale = True
        for heap in (each for each in heaps if not each.has_ended):
            self._evidence.saw_scripts(heap, time, self._lists.newest_id(heap))

    def take_discoveries(self) -> int:
        count, self._discoveries = self._discoveries, 0
        return count

    def close(self) -> None:
        """All this refers back to the reader, so only a full collection would free it."""
        self._code, self._bytecode = Sightings(self._look_for_code), Sightings(self._look_at)
        self.functions.clear()
        self._views, self._indexes = {}, {}

    def code_at(self, at: CodeAddress) -> FoundCode | None:
        address = at.instruction
        sightings, is_proved = self._code.at(address)
        if at.is_return and not is_proved:
            sightings = [each for each in sightings if each.may_be_returned_to(at.value)]
            is_proved = self._evidence.fit_proves(sightings)
        if not sightings:
            return None
        likeliest, witness = sightings[0], None
        if likeliest.slot and (likeliest.needs_a_frame or not is_proved):
            ask = partial(_learn, likeliest) if is_proved else partial(self._vouch, sightings)
            witness = InterpreterFrame((likeliest.slot,), (), partial(ask, address))
        doubt = None if is_proved else UNPROVED
        return FoundCode(likeliest.code, address - likeliest.start, doubt, witness)

    def described(self, logged: JsCode) -> MachineCode | None:
        """The same code with the tables that its log lacks, if it is still there."""
        header = self._finder.at(logged.start)
        if header is None or (header.size, header.tier) != (logged.size, logged.tier):
            return None
        try:
            found = with_tables(logged, header, self._view(header.heap))
        except FormatError:
            return None
        epoch = self._views[header.heap][0]
        return found if header.heap.refresh() == epoch else None

    def _interpreted(
        self, closure: int | None, *values: int | None
    ) -> FoundCode | Sequence[tuple[int, int]] | None:
        """Leaves to the log what memory does not show."""
        if not (guesses := interpreter_frame.decode(*values)):
            return guesses
        sightings, is_proved = self._bytecode.at(guesses[0][0])
        if is_proved and closure is not None and sightings[0].needs_a_frame:
            sightings[0].is_run_by(closure)
        elif not is_proved and (vouched := self._evidence.vouched_for(sightings, closure)):
            sightings, is_proved = [vouched], True
        is_proved = is_proved or self._evidence.fit_proves(sightings)
        for sighting in sightings[:1]:
            assert isinstance(sighting, SightedBytecode)
            for _, from_pointer in guesses:
                offset = from_pointer + 1 - self.memory.build.bytecode_header
                if sighting.holds_offset(offset):
                    # If this one stays without a name, later samples need not.
                    code = copy(sighting.code) if sighting.needs_a_frame else sighting.code
                    return FoundCode(code, offset, None if is_proved else UNPROVED)
        return guesses

    def _vouch(self, sightings: list[Sighting], address: int, slot: int | None) -> FoundCode | None:
        alike = [each for each in sightings if each.slot == sightings[0].slot]
        vouched = self._evidence.vouched_for(alike, slot)
        return FoundCode(vouched.code, address - vouched.start) if vouched else None

    def _look_for_code(self, address: int, earlier: Sighting | None) -> Sighting | None:
        if (header := self._finder.around(address)) is None:
            return None
        self._recall(header.heap, earlier)
        try:
            return self._dated(sighted(self._view, header))
        except FormatError:
            return None

    def _look_at(self, pointer: int, earlier: Sighting | None) -> Sighting | None:
        if (heap := self.heaps.holding(pointer)) is None:
            return None
        self._recall(heap, earlier)
        try:
            return self._dated(SightedBytecode(self._view, self._view(heap), pointer))
        except FormatError:
            return None

    def _dated(self, sighting: Sighting) -> Sighting:
        """A collection may have begun since the last look, or during this one."""
        sighting.epoch = sighting.since = sighting.heap.refresh()
        return sighting

    def _recall(self, heap: Heap, earlier: Sighting | None) -> None:
        """A function that has not moved tells its bytecode whose it is, without any frame."""
        self._discoveries += earlier is None
        heap.refresh()  # or the view might be that of an epoch that has passed
        if earlier is not None and earlier.heap is heap and earlier.function is not None:
            with suppress(FormatError):
                self._view(heap).objects.function(earlier.function.pointer)

    def _view(self, heap: Heap) -> View:
        epoch, view = self._views.get(heap, (None, None))
        if view is None or epoch != heap.epoch:
            objects = Objects(self.memory, heap, LivingScripts(self._lists, heap).__contains__)
            copier = Copier(self.memory, objects, self.context)
            name, search = partial(self.functions.named, heap), partial(self._search, heap)
            view = View(heap, self.memory, self.context, objects, copier, name, search)
            self._views[heap] = heap.epoch, view
        return view

    def _search(self, heap: Heap, bytecode: Bytecode) -> None:
        if heap not in self._indexes:
            self._indexes[heap] = FunctionIndex(self.memory, self._lists, heap)
        for pointer in () if heap.has_ended else self._indexes[heap].holders(bytecode.pointer):
            with suppress(FormatError):
                if bytecode.adopt(self._view(heap).objects.function(pointer)):
                    return


def _learn(sighting: Sighting, address: int, slot: int | None) -> FoundCode | None:
    """The location without a witness may have been named while the function was not known."""
    if slot is not None and sighting.needs_a_frame:
        sighting.is_run_by(slot)
    return None if sighting.needs_a_frame else FoundCode(sighting.code, address - sighting.start)
