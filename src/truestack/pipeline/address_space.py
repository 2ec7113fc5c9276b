"""One process's code at the moment being replayed, and the locations in it."""

from collections.abc import Callable, Sequence
from functools import partial

from truestack.model.code import (
    BytecodeLoaded,
    Code,
    CodeAddress,
    CodeEvent,
    CodeFreed,
    CodeLoaded,
    CodeMoved,
    CodeOutdated,
    FoundCode,
    FoundCodeExpired,
    Step,
)
from truestack.model.events import Mapped
from truestack.pipeline.binary import Binary
from truestack.pipeline.described_locations import DescribedLocations
from truestack.pipeline.found_locations import FoundLocations
from truestack.pipeline.naming import name_all
from truestack.pipeline.pipeline_reasons import GUESSED_CALLER, NO_FRAME_POINTER, REPLACED
from truestack.pipeline.source_state import SourceState, doubt_since
from truestack.runtimes.process_sources import ProcessSources
from truestack.unwind import steps
from truestack.unwind.code_map import LARGEST_CODE, CodeMap, Placement
from truestack.unwind.walk import Location, LocationTable

# How far apart a runtime's clock and ours may be.
_CLOCK_SLACK_NS = 5_000_000


class _States(dict[str, SourceState]):
    def __missing__(self, name: str) -> SourceState:
        state = self[name] = SourceState(name)
        return state


class AddressSpace:
    """Every change of code drops from `locations` those that it touches, and no others.

    An event is *late* if later samples have been walked already. Stacks hold locations and not
    names, so a late event mends them by changing the location: it names one that had no code, and
    doubts one whose code had been replaced. Only the open window can still be mended.
    """

    def __init__(self, sources: ProcessSources) -> None:
        self._described = DescribedLocations(sources.described_frame)
        self.locations = LocationTable(
            self._locate, self.locate_interpreted, self._described.locate
        )
        # The mappings and the code of most sources; and the code of fallback sources.
        self.code, self._fallback = CodeMap(), CodeMap()
        self._sources, self._states = sources, _States()
        self._found = FoundLocations()
        # Locations that nothing had described, each with the time of its first sample.
        self.unnamed: dict[Location, int] = {}
        # With the time of each fork. This process's late events are theirs too, if they precede it.
        self._forks: dict[AddressSpace, int] = {}
        self._has_ended = False

    def inherit(self, parent: "AddressSpace", time: int) -> None:
        self.code, self._fallback = parent.code.copy(), parent._fallback.copy()
        self._states = _States({name: each.forked() for name, each in parent._states.items()})
        parent._forks[self] = time

    def map(self, mapping: Mapped, binary: Code | None) -> None:
        before, end = self.code.mapping_at(mapping.start), mapping.start + mapping.size
        self.code.map(mapping.start, mapping.size, mapping.file_offset, binary)
        if binary is not None:
            self._fallback.clear(mapping.start, end)
        if binary is not None or before is None or before.code is not None:
            self.locations.drop(mapping.start, end)

    def unmap(self, start: int, end: int) -> None:
        self.code.unmap(start, end)
        self._fallback.clear(start, end)
        self.locations.drop(start, end)

    def apply(self, source: str, is_fallback: bool, event: CodeEvent) -> None:
        state = self._states[source]
        if isinstance(event, CodeLoaded):
            self._load(event, source, state.date_at(event.time), is_fallback)
        elif isinstance(event, BytecodeLoaded):
            state.load_bytecode(event, state.date_at(event.time))
        elif isinstance(event, CodeMoved):
            self._move(event, state)
        elif isinstance(event, CodeFreed):
            state.free_bytecode(event.start)
            for code_map in () if event.only_bytecode else (self.code, self._fallback):
                for freed in code_map.clear(event.start, event.start + 1):
                    self.locations.drop(freed.start, freed.end)
        elif isinstance(event, CodeOutdated):
            self._outdate(event, event.source or source)
        elif isinstance(event, FoundCodeExpired):
            self._found.expire(self.locations, misses_too=event.misses_too)

    @property
    def bytecode_count(self) -> int:
        return sum(len(state.bytecode) for state in self._states.values())

    def free_dead_bytecode(self, before: int, is_mapped: Callable[[int], bool]) -> None:
        for state in self._states.values():
            state.free_dead_bytecode(before, is_mapped)

    def end_window(self, most_locations: int) -> None:
        """Forgets what served only to mend the stacks of the window that was just cut."""
        for location in self.unnamed:
            self.locations.drop(location.offset, location.offset + 1)
        self.unnamed = {}
        self._described.keep_at_most(most_locations)
        if max(self.locations.size, len(self._found)) > most_locations:
            self._found.clear(self.locations)
            self.locations.clear()
        for state in self._states.values():
            state.end_window()
        for fork in [each for each in self._forks if each._has_ended]:
            fork.end_window(most_locations)
            fork._release()
            if not fork._forks:
                del self._forks[fork]

    def close(self, parent: "AddressSpace | None") -> None:
        """The process has ended. Its parent's files may yet name or outdate what it inherited."""
        self._has_ended = True
        if parent is not None and self.unnamed:
            return
        self._release()
        may_be_doubted = self._forks or any(x.has_locations for x in self._states.values())
        if parent is not None and not may_be_doubted:
            parent._forks.pop(self, None)

    def _release(self) -> None:
        """Code refers back to its process, so only a full collection would free it."""
        self.code, self._fallback, self.unnamed = CodeMap(), CodeMap(), {}
        self._described.keep_at_most(0)
        self._found.clear(self.locations)
        self.locations.clear()
        for state in self._states.values():
            state.forget_bytecode()

    def _locate(self, address: CodeAddress) -> Location | None:
        at = address.instruction
        placement = self._find(at)
        if address.is_return:
            # Only at the end of announced code, or outside it, can the next byte be other code's.
            is_inside = placement and placement.source and address.value < placement.end
            after = placement if is_inside else self.code.find(address.value)
            if after and after.code and after.code.is_entered_by_return(address.value - after.base):
                at, placement = address.value, after
        if placement is None:
            return None
        code, offset = placement.code, at - placement.base
        is_wanting = code is None or code.is_only_a_label or self._is_outdated(placement)
        if is_wanting:
            if found := self._sources.runtimes[0].code_at(address):
                return self._found.at(address, found, partial(self._in_found_code, found, address))
            self._found.missed(address)
        if code is None:
            location = self._new_location(None, at, self._step_without_code(at, address), address)
            self.unnamed[location] = self.locations.walked_until
            return location
        if placement.source is None:
            return self._in_binary(code, offset, address)
        state, date = self._states[placement.source], placement.time or 0
        if state.outdated and state.why_outdated(code, date):
            step = self._step_without_code(at, address)
        else:
            step = code.step(offset, not address.is_return)
        location = self._new_location(code, offset, step, address)
        state.adopt(location, code, date)
        return location

    def _in_found_code(self, found: FoundCode, address: CodeAddress) -> Location:
        step = found.code.step(found.offset, not address.is_return)
        fp = self._sources.runtimes[0].host.arch.fp
        has_frame = step.rule is not None and step.rule.cfa_register == fp and not step.skips_caller
        if found.witness and has_frame and not address.in_chain:
            step = step._replace(interpreter=found.witness)
        return self._new_location(found.code, found.offset, step, address)

    def _in_binary(self, code: Code, offset: int, address: CodeAddress) -> Location:
        shared = code.locations if isinstance(code, Binary) else {}
        key = offset, address.is_return, address.in_chain
        if (location := shared.get(key)) is None:
            ends_chain = address.in_chain and isinstance(code, Binary) and code.ends_chain(offset)
            step = steps.AT_ROOT if ends_chain else code.step(offset, not address.is_return)
            location = shared[key] = self._new_location(code, offset, step, address)
        return location

    def _new_location(
        self, code: Code | None, offset: int, step: Step, address: CodeAddress
    ) -> Location:
        location = Location(code, offset, step)
        location.stands_for_described = code is not None and code.stands_for_described
        fp = self._sources.runtimes[0].host.arch.fp if address.in_chain else None
        if fp is not None and step.rule is not None and step.rule.cfa_register != fp:
            location.caller_doubt = NO_FRAME_POINTER
        elif step.guessed:
            location.caller_doubt = GUESSED_CALLER
        return location

    def _step_without_code(self, at: int, address: CodeAddress) -> Step:
        return self._sources.runtimes[0].step_without_code(at, not address.is_return)

    def locate_interpreted(
        self, candidates: Sequence[tuple[int, int]] | FoundCode
    ) -> Location | None:
        if isinstance(candidates, FoundCode):
            return self._found.witnessed(candidates)
        runtime = self._sources.runtimes[0]
        own = self._states[runtime.name]
        for pointer, offset in candidates:
            for state in self._states.values():
                if (state is own or state.bytecode) and (
                    place := runtime.bytecode_at(pointer, offset, state.bytecode)
                ):
                    return state.interpreted(place)
        return None

    def _find(self, address: int) -> Placement | None:
        """Up-to-date code before outdated code, and of each, a fallback's last."""
        first = self.code.find(address)
        is_announced = first is not None and first.source is not None
        if first is not None and is_announced and not self._is_outdated(first):
            return first
        second = self._fallback.find(address)
        return first if second is None or (is_announced and self._is_outdated(second)) else second

    def _is_outdated(self, placement: Placement) -> bool:
        if placement.source is None:
            return False
        state = self._states[placement.source]
        code = placement.code
        return bool(state.outdated and code and state.why_outdated(code, placement.time or 0))

    def _outdate(self, event: CodeOutdated, source: str) -> None:
        if self._states[source].outdate(event, event.time <= self.locations.walked_until):
            self.locations.clear()
        for fork, time in self._forks.items():
            if event.time <= time:
                fork._outdate(event, source)

    def _load(self, event: CodeLoaded, source: str, date: int, is_fallback: bool) -> None:
        start, size = event.start, event.size
        if not 0 < size <= LARGEST_CODE:
            return
        code_map = self._fallback if is_fallback else self.code
        for displaced in code_map.load(start, size, event.code, date, source):
            stale = self.locations.drop(displaced.start, displaced.end)
            is_late = event.time + _CLOCK_SLACK_NS < self.locations.walked_until
            for location in stale if is_late and not event.announced_late else ():
                if location.source == displaced.source:
                    doubt_since(location, event.time, REPLACED)
        for location in self.locations.drop(start, start + size):
            if location in self.unnamed:
                self._name_late(location, event, self._states[source], date)
        for fork, time in self._forks.items():
            if event.time <= time and (fork.unnamed or not fork._has_ended):
                inherited = (fork._fallback if is_fallback else fork.code).find(start)
                if inherited is None or inherited.code is None:
                    fork._load(event, source, date, is_fallback)

    def _name_late(
        self, location: Location, event: CodeLoaded, state: SourceState, date: int
    ) -> None:
        if event.announced_late or event.time <= self.unnamed[location] + _CLOCK_SLACK_NS:
            del self.unnamed[location]
            location.code, location.frames = event.code, None
            location.offset = max(0, location.offset - event.start)
            state.adopt(location, event.code, date)
            location.is_stale = True
            name_all([location])

    def _move(self, event: CodeMoved, state: SourceState) -> None:
        """The old place stays valid, because V8 dates a move only roughly.

        Code keeps its date: if it may have been replaced, what has moved may be its successor.
        """
        if event.start in state.bytecode:
            state.move_bytecode(event.time, event.start, event.destination)
        elif (old := self.code.find(event.start)) and old.code and old.start == event.start:
            moved = CodeLoaded(event.time, event.destination, old.end - old.start, old.code)
            date = event.time if old.time is None else old.time
            self._load(moved, old.source or state.name, date, is_fallback=False)
