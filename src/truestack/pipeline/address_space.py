"""One process's code at the moment being replayed, as the walker's cache of sites."""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from truestack.model.code import (
    BytecodeLoaded,
    Code,
    CodeEvent,
    CodeFreed,
    CodeLoaded,
    CodeMoved,
    CodeOutdated,
)
from truestack.model.events import Mapped
from truestack.model.frames import Frame
from truestack.pipeline.amendments import REPLACED, Amendments
from truestack.pipeline.dated_code import DatedCode, date_of
from truestack.pipeline.sites import (
    GUESSED_CALLER,
    UNKNOWN_CODE,
    SiteMaker,
    all_doubted,
    compiled,
    doubted,
)
from truestack.runtimes.process_sources import ProcessSources
from truestack.runtimes.runtime import Runtime
from truestack.unwind.code_map import LARGEST_CODE, PAGE_BITS, CodeMap, Placement, pages
from truestack.unwind.walk import Reached, Site

# How far apart a runtime's clock and ours may be.
_CLOCK_SLACK_NS = 5_000_000
_BY_INTERRUPT, _BY_CHAIN = int(Reached.BY_INTERRUPT), int(Reached.BY_CHAIN)
_FIRST, _SECOND = 0, 1
_versions = count(1)


class _Unnamed(NamedTuple):
    """Code that ran before anything had described it."""

    frame: int
    seen_by: int
    guessed: bool


class AddressSpace(dict[int, Site | None]):
    """Keys are `address << 2 | reached`. A change of code drops the sites that it touches."""

    def __init__(
        self, sources: ProcessSources, process: int, maker: SiteMaker, amendments: Amendments
    ) -> None:
        self._process_sources, self._process = sources, process
        self.version = next(_versions)
        self._maker, self._amendments = maker, amendments
        # The first holds the mappings too. The second holds only second opinions.
        self._sources = DatedCode(), DatedCode()
        self._bytecode: dict[int, Code] = {}
        self._bytecode_dates: dict[int, int] = {}
        self._bytecode_outdated: CodeOutdated | None = None
        self._bytecode_since_outdated: dict[int, Code] = {}
        self._bytecode_sites: dict[tuple[int, int], Site] = {}
        self._keys_by_page: dict[int, list[int]] = {}
        self._unnamed: dict[int, _Unnamed] = {}
        self._forks: list[tuple[int, AddressSpace]] = []
        self._ended_forks: list[tuple[int, AddressSpace]] = []

    @property
    def runtime(self) -> Runtime:
        return self._process_sources.runtimes[0]

    @property
    def code(self) -> CodeMap:
        return self._sources[_FIRST].map

    @property
    def has_unnamed_code(self) -> bool:
        return bool(self._unnamed)

    def __missing__(self, key: int) -> Site | None:
        address, interrupted = key >> 2, bool(key & _BY_INTERRUPT)
        address += not interrupted and self.code.is_entered_by_return(address + 1)
        source, placement = self._find(address)
        if placement is None:
            return None
        if placement.code is None:
            step = self.runtime.step_without_code(address, interrupted)
            frame = self._amendments.provisional(UNKNOWN_CODE)
            self._unnamed[key] = _Unnamed(frame, self._amendments.walked_until(), step.guessed)
            site = Site((frame,), compiled(step), False)
        else:
            offset = address - placement.base
            make = self._maker.chained if key & _BY_CHAIN else self._maker.unwound
            frames, date = placement.code.frames(offset), date_of(placement)
            if reason := source.why_outdated(date):
                step = self.runtime.step_without_code(address, interrupted)
                site = make(all_doubted(frames, reason), step)
            else:
                site = make(frames, placement.code.step(offset, interrupted))
                source.note_frames(site.frames, date)
        self[key] = site
        self._keys_by_page.setdefault(key >> 2 >> PAGE_BITS, []).append(key)
        return site

    def bytecode_site(self, pointer: int, offset: int) -> Site | None:
        site = self._bytecode_sites.get((pointer, offset))
        if site is None and (frames := self._bytecode_frames(pointer, offset)):
            site = self._bytecode_sites[pointer, offset] = self._maker.site(frames)
            # The runtime does not say which bytecode it took, so it counts as the oldest.
            self._sources[_FIRST].note_frames(site.frames, 0)
        return site

    def inherit(self, parent: "AddressSpace", time: int) -> None:
        self._sources = parent._sources[_FIRST].forked(), parent._sources[_SECOND].forked()
        self._bytecode, self._bytecode_dates = (
            parent._bytecode.copy(),
            parent._bytecode_dates.copy(),
        )
        self._bytecode_outdated = parent._bytecode_outdated
        self._bytecode_since_outdated = parent._bytecode_since_outdated.copy()
        parent._forks.append((time, self))

    def close(self, parent: "AddressSpace | None") -> None:
        """The process has ended. Its parent's files may yet name or outdate what it inherited."""
        if self._unnamed:
            return
        if parent is not None:
            if self._forks or self._ended_forks or any(x.frame_dates for x in self._sources):
                parent._ended_forks += [fork for fork in parent._forks if fork[1] is self]
            parent._forks = [fork for fork in parent._forks if fork[1] is not self]
        # Code refers back to its process, so only a full collection would free these.
        for source in self._sources:
            source.map = CodeMap()
        self._bytecode, self._bytecode_dates, self._bytecode_since_outdated = {}, {}, {}
        self._forget_all()

    def map(self, mapping: Mapped, binary: Code | None) -> None:
        before, end = self.code.mapping_at(mapping.start), mapping.start + mapping.size
        self.code.map(mapping.start, mapping.size, mapping.file_offset, binary)
        if binary is not None:
            self._sources[_SECOND].map.clear(mapping.start, end)
        if binary is not None or before is None or before.code is not None:
            self._forget(mapping.start, end)

    def apply(self, event: CodeEvent, rank: int = _FIRST) -> None:
        match event:
            case CodeLoaded():
                self._load(event, self._sources[rank].date_at(event.time), rank)
            case BytecodeLoaded():
                date = self._sources[_FIRST].date_at(event.time)
                self._place_bytecode(event.start, event.code, date)
            case CodeMoved():
                self._move(event)
            case CodeFreed():
                for source in self._sources:
                    for freed in source.map.clear(event.start, event.start + 1):
                        self._forget(freed.start, freed.end)
            case CodeOutdated():
                self._outdate(event, rank)

    def _find(self, address: int) -> tuple[DatedCode, Placement | None]:
        first, second = self._sources
        placement = first.map.find(address)
        is_announced = placement is not None and placement.time is not None
        if placement and is_announced and not first.why_outdated(date_of(placement)):
            return first, placement
        other = second.map.find(address)
        if other is None or (is_announced and second.why_outdated(date_of(other))):
            return first, placement
        return second, other

    def _bytecode_frames(self, pointer: int, offset: int) -> Sequence[Frame]:
        if (outdated := self._bytecode_outdated) is None:
            return self.runtime.bytecode_at(pointer, offset, self._bytecode)
        if frames := self.runtime.bytecode_at(pointer, offset, self._bytecode_since_outdated):
            return frames
        frames = self.runtime.bytecode_at(pointer, offset, self._bytecode)
        return all_doubted(frames, outdated.reason)

    def _outdate(self, event: CodeOutdated, rank: int) -> None:
        source = self._sources[rank]
        if event.time <= self._amendments.walked_until():
            frames = source.frames_until(0 if event.only_bytecode else event.time)
            self._amendments.doubt(self._process, event.time, frames, event.reason)
        for forked, child in (*self._forks, *self._ended_forks):
            if event.time <= forked:
                child._outdate(event, rank)
        if rank == _FIRST and _is_later(event, self._bytecode_outdated):
            self._bytecode_outdated, self._bytecode_sites = event, {}
            self._bytecode_since_outdated = {
                start: code
                for start, code in self._bytecode.items()
                if code.is_permanent or self._bytecode_dates[start] > event.time
            }
            self.version = next(_versions)
        if not event.only_bytecode and _is_later(event, source.outdated):
            source.outdated = event
            self._forget_all()

    def _load(self, event: CodeLoaded, date: int, rank: int = _FIRST) -> None:
        if not 0 < event.size <= LARGEST_CODE:
            return
        source = self._sources[rank]
        is_late = event.time + _CLOCK_SLACK_NS < self._amendments.walked_until()
        for displaced in source.map.load(event.start, event.size, event.code, date):
            stale = self._forget(displaced.start, displaced.end)
            if is_late and not event.announced_late:
                frames = {frame for _, site in stale if site for frame in site.frames}
                if rank == _SECOND:
                    frames &= source.frame_dates.keys()
                self._amendments.doubt(self._process, event.time, frames, REPLACED)
        for key, _ in self._forget(event.start, event.start + event.size):
            unnamed = self._unnamed.get(key)
            if unnamed and (
                event.announced_late or event.time <= unnamed.seen_by + _CLOCK_SLACK_NS
            ):
                del self._unnamed[key]
                frame = _settled(event, key >> 2, unnamed)
                if not event.code.is_permanent:
                    frame = frame._replace(unsure=source.why_outdated(date) or frame.unsure)
                    source.note_frames([unnamed.frame], date)
                self._amendments.settle(unnamed.frame, frame)
        for forked, child in self._forks:
            if event.time <= forked:
                inherited = child._sources[rank].map.find(event.start)
                if inherited is None or inherited.code is None:
                    child._load(event, date, rank)

    def _move(self, event: CodeMoved) -> None:
        """The old place stays valid, because V8 dates a move only roughly.

        Code keeps its date: if it may have been replaced, what has moved may be its successor.
        """
        if bytecode := self._bytecode.get(event.start):
            self._place_bytecode(event.destination, bytecode, self._bytecode_dates[event.start])
        elif (old := self.code.find(event.start)) and old.code and old.start == event.start:
            moved = CodeLoaded(event.time, event.destination, old.end - old.start, old.code)
            self._load(moved, event.time if old.time is None else old.time)

    def _place_bytecode(self, start: int, code: Code, date: int) -> None:
        outdated = self._bytecode_outdated
        was_outdated = outdated and start not in self._bytecode_since_outdated
        if start in self._bytecode and (was_outdated or self._bytecode[start] is not code):
            self._bytecode_sites.clear()
            self.version = next(_versions)
        self._bytecode[start], self._bytecode_dates[start] = code, date
        if outdated and date <= outdated.time and not code.is_permanent:
            self._bytecode_since_outdated.pop(start, None)
        elif outdated:
            self._bytecode_since_outdated[start] = code

    def _forget_all(self) -> None:
        self._bytecode_sites, self._keys_by_page = {}, {}
        self.clear()
        self.version = next(_versions)

    def _forget(self, start: int, end: int) -> list[tuple[int, Site | None]]:
        span, known = pages(start, end), self._keys_by_page
        dropped = []
        for page in span if len(span) < len(known) else [page for page in known if page in span]:
            if keys := known.get(page):
                dropped += [(key, self.pop(key)) for key in keys if start <= key >> 2 < end]
                known[page] = [key for key in keys if not start <= key >> 2 < end]
        if dropped:
            self.version = next(_versions)
        return dropped


def _is_later(event: CodeOutdated, other: CodeOutdated | None) -> bool:
    return other is None or event.time >= other.time


def _settled(event: CodeLoaded, address: int, unnamed: _Unnamed) -> Frame:
    frames = event.code.frames(address - event.start)
    if len(frames) > 1:
        frames = doubted(frames, "it was named too late to show what was inlined here")
    return (doubted(frames, GUESSED_CALLER) if unnamed.guessed else frames)[-1]
