"""What an address space knows of one code source: its bytecode, and how far to trust it."""

from collections.abc import Callable
from operator import attrgetter
from typing import Self

from truestack.model.code import BytecodeLoaded, BytecodePlace, Code, CodeOutdated
from truestack.model.reasons import Reason
from truestack.unwind.walk import Location


class SourceState:
    """A *date* is the time at which the source placed some code. Code keeps it when it moves.

    `outdated` is the source's latest such event, and concerns all of its code dated at or before
    that event's time. Bytecode has one of its own, which is never the earlier of the two.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.outdated: CodeOutdated | None = None
        self._bytecode_outdated: CodeOutdated | None = None
        # By start. Only an exact start matches, so unlike machine code these may overlap.
        self.bytecode: dict[int, Code] = {}
        self._loads: dict[int, BytecodeLoaded] = {}
        # Where a date is not its load's time.
        self._dates: dict[int, int] = {}
        # When bytecode left each start that it has moved from.
        self._departures: dict[int, int] = {}
        # By start and offset.
        self._interpreted: dict[int, dict[int, Location]] = {}
        # Those that a late `outdate` must reach: all but stale ones of earlier windows.
        self._machine_locations: list[Location] = []
        self._bytecode_locations: list[Location] = []

    @property
    def has_locations(self) -> bool:
        return bool(self._machine_locations or self._bytecode_locations)

    def forked(self) -> Self:
        child = type(self)(self.name)
        child.outdated, child._bytecode_outdated = self.outdated, self._bytecode_outdated
        child.bytecode, child._loads = self.bytecode.copy(), self._loads.copy()
        child._dates, child._departures = self._dates.copy(), self._departures.copy()
        return child

    def date_at(self, time: int) -> int:
        """Events of one time count in the order in which they came."""
        return time + (self.outdated is not None and time == self.outdated.time)

    def why_outdated(self, code: Code, date: int) -> Reason | None:
        return _why_outdated(self.outdated, code, date)

    def adopt(self, location: Location, code: Code, date: int) -> None:
        """The location is in machine code of this source."""
        location.source, location.date = self.name, date
        location.doubt = _why_outdated(self.outdated, code, date)
        if location.doubt is None and not code.is_permanent:
            self._machine_locations.append(location)

    def outdate(self, event: CodeOutdated, is_late: bool) -> bool:
        """True if the locations in its machine code must be made anew."""
        if is_late:
            machine = () if event.only_bytecode else self._machine_locations
            for location in (*machine, *self._bytecode_locations):
                if (location.date or 0) <= event.time:
                    doubt_since(location, event.time, event.reason)
        if _is_later(event, self._bytecode_outdated):
            self._bytecode_outdated = event
            self.forget_interpreted()
        if event.only_bytecode or not _is_later(event, self.outdated):
            return False
        self.outdated = event
        return True

    def interpreted(self, place: BytecodePlace) -> Location:
        start, code, offset = place.start, place.code, place.offset
        if (by_offset := self._interpreted.get(start)) is None:
            by_offset = self._interpreted[start] = {}
        if (location := by_offset.get(offset)) is None:
            location = by_offset[offset] = Location(code, offset)
            date = self._date_of(start) if start in self._loads else place.date
            location.source, location.date = self.name, date
            location.doubt = _why_outdated(self._bytecode_outdated, code, date)
            if location.doubt is None and not code.is_permanent:
                self._bytecode_locations.append(location)
        return location

    def load_bytecode(self, load: BytecodeLoaded, date: int) -> None:
        start = load.start
        self.free_bytecode(start)
        self.bytecode[start], self._loads[start] = load.code, load
        if date != load.time:
            self._dates[start] = date

    def move_bytecode(self, time: int, start: int, destination: int) -> None:
        """The old place stays valid for now, because V8 dates a move only roughly."""
        load = self._loads[start]
        self._departures[start] = time
        moved = BytecodeLoaded(time, destination, load.size, load.code)
        self.load_bytecode(moved, self._date_of(start))

    def free_bytecode(self, start: int) -> None:
        if self.bytecode.pop(start, None) is not None:
            del self._loads[start]
            self._dates.pop(start, None)
            self._departures.pop(start, None)
        if start in self._interpreted:
            _mark_stale(self._interpreted.pop(start))

    def free_dead_bytecode(self, before: int, is_mapped: Callable[[int], bool]) -> None:
        """Nothing tells of its death, but by `before` this had moved, or lost its memory."""
        dead = [start for start, time in self._departures.items() if time < before]
        last: BytecodeLoaded | None = None
        for load in sorted(self._loads.values(), key=attrgetter("start")):
            if load.time >= before or load.start in self._departures:
                continue
            if not is_mapped(load.start):
                dead.append(load.start)
            elif last and load.start < last.start + last.size and load.time != last.time:
                older, last = (last, load) if last.time < load.time else (load, last)
                dead.append(older.start)
            else:
                last = load
        for start in dead:
            self.free_bytecode(start)

    def forget_interpreted(self) -> None:
        for by_offset in self._interpreted.values():
            _mark_stale(by_offset)
        self._interpreted = {}

    def forget_bytecode(self) -> None:
        self.forget_interpreted()
        self.bytecode, self._loads, self._dates, self._departures = {}, {}, {}, {}

    def end_window(self) -> None:
        self._machine_locations = [x for x in self._machine_locations if not x.is_stale]
        self._bytecode_locations = [x for x in self._bytecode_locations if not x.is_stale]

    def _date_of(self, start: int) -> int:
        return self._dates.get(start, self._loads[start].time)


def doubt_since(location: Location, time: int, reason: Reason) -> None:
    if location.late_doubt is None or time < location.late_doubt[0]:
        location.late_doubt = time, reason


def _why_outdated(outdated: CodeOutdated | None, code: Code, date: int) -> Reason | None:
    is_concerned = outdated is not None and date <= outdated.time and not code.is_permanent
    return outdated.reason if outdated and is_concerned else None


def _is_later(event: CodeOutdated, other: CodeOutdated | None) -> bool:
    return other is None or event.time >= other.time


def _mark_stale(by_offset: dict[int, Location]) -> None:
    for location in by_offset.values():
        location.is_stale = True
