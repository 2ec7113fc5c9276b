"""Reads V8's own account of a heap's collections: its GCTracer, in src/heap/gc-tracer.h."""

import struct
import time
from typing import NamedTuple

from truestack.runtimes.v8.heap.heaps import Heap
from truestack.runtimes.v8.heap.memory import Memory, UnreadableError

RING_LENGTH = 10
_RING_BYTES = 16 * RING_LENGTH + 8
# Patch releases add fields to Heap, and so move its pointer to the tracer.
_TRACER_SLACK = 128
_MAJOR_TYPES, _LAST_TYPE = (1, 2), 5
_LARGEST_HEAP = 1 << 44
_LONGEST_NS = 1 << 61


class OvertakenError(UnreadableError):
    """It says nothing against the layout."""


class TracerLayout(NamedTuple):
    # Where Heap usually has its tracer, and how far after that the isolate has its LongTaskStats.
    heap_tracer: int
    totals_after_tracer: int
    # The start times of `current_` and `previous_`, and how far before those their types are.
    events: tuple[int, int]
    type_before_start: int
    last_major_end: int
    # `recorded_incremental_mark_compacts_`, which `recorded_mark_compacts_` follows.
    rings: int
    # Times are milliseconds in doubles and a ring has a start and a count. Later, times are whole
    # microseconds and a ring has a position.
    is_old_style: bool = False
    # Of the C library's, between the tracer and the totals.
    mutexes: int = 0


TRACER_LAYOUTS = {
    (11, 3): TracerLayout(2296, 6784, (32, 1488), 24, 3304, 3816, is_old_style=True, mutexes=4),
    (12, 4): TracerLayout(1736, 7000, (32, 1568), 24, 3416, 3928, mutexes=6),
    (13, 6): TracerLayout(1872, 6320, (40, 1664), 32, 3568, 3752),
    (14, 1): TracerLayout(1872, 6360, (40, 1752), 32, 3744, 3928),
    (14, 6): TracerLayout(1936, 6248, (40, 1776), 32, 3792, 3976),
}


class Event(NamedTuple):
    """A finished collection, and the bytes of the heap's objects and pages after it."""

    start: int
    end: int
    is_major: bool
    used: int
    size: int


class Ring(NamedTuple):
    """The latest major collections of one sort, oldest first: the bytes left, and the pause."""

    position: int = 0
    entries: tuple[tuple[int, int], ...] = ()


class Account(NamedTuple):
    """All the collections that a heap has finished. Times are nanoseconds of the samples' clock."""

    # Any other began after this.
    until: int
    minors: int = 0
    majors: int = 0
    minor_ns: int = 0
    major_ns: int = 0
    # At most two of the latest, oldest first.
    events: tuple[Event, ...] = ()
    last_major_end: int = 0
    rings: tuple[Ring, ...] = (Ring(), Ring())


class Tracer:
    """Every method raises UnreadableError: for another layout, or in the midst of an update."""

    def __init__(self, memory: Memory, heap: Heap, clock_offset: int) -> None:
        self._memory, self._heap, self._clock_offset = memory, heap, clock_offset
        self._layout = layout = TRACER_LAYOUTS[memory.build.version]
        usual = heap.address + layout.heap_tracer
        to_totals = layout.totals_after_tracer
        if memory.build.facts.has_large_mutexes:
            to_totals += 8 * layout.mutexes
        for place in sorted(
            range(usual - _TRACER_SLACK, usual + _TRACER_SLACK, 8), key=lambda at: abs(at - usual)
        ):
            try:
                self._address, self._totals = memory.word(place), place + to_totals
                # Many parts of a heap point back to it, but only this one has such events.
                if memory.word(self._address) == heap.address and self._is_tracer():
                    return
            except UnreadableError:
                continue
        raise UnreadableError("no tracer")

    def read(self) -> Account:
        """The heap must just have been refreshed."""
        heap, layout, began = self._heap, self._layout, time.monotonic_ns()
        counted = heap.collections, heap.epoch
        totals = self._memory.read(self._totals, 24)
        data = self._fields()
        heap.refresh()
        if (heap.collections, heap.epoch) != counted or totals != self._memory.read(
            self._totals, 24
        ):
            raise OvertakenError("a collection came between two reads")
        finished, until, events = heap.collections, began, []
        for at in layout.events:
            event, has_begun = self._event(data, at)
            if event.start and event.end:
                events.append(event)
            elif event.start:
                finished, until = finished - has_begun, min(until, event.start)
        rings = tuple(self._ring(data, layout.rings + index * _RING_BYTES) for index in (0, 1))
        begun = (heap.epoch + 1) // 2
        majors = begun - (begun - sum(ring.position for ring in rings)) % RING_LENGTH
        major_us, _, minor_us = struct.unpack("<3q", totals)
        if not (max(begun - 1, 0) <= majors <= finished and min(major_us, minor_us) >= 0):
            raise UnreadableError("the counts disagree")
        return Account(
            until=max([until, *(event.end for event in events)]),
            minors=finished - majors,
            majors=majors,
            minor_ns=1000 * minor_us,
            major_ns=1000 * major_us,
            events=tuple(sorted(set(events))),
            last_major_end=self._moment(data, layout.last_major_end),
            rings=rings,
        )

    def _fields(self) -> bytes:
        return self._memory.read(self._address, self._layout.rings + 2 * _RING_BYTES)

    def _is_tracer(self) -> bool:
        data = self._fields()
        events = [self._event(data, at)[0] for at in self._layout.events]
        return any(event.start or event.end for event in events)

    def _event(self, data: bytes, at: int) -> tuple[Event, bool]:
        """And whether the heap's count has it. Its start or end is 0 until that has come."""
        kind = data[at - self._layout.type_before_start]
        start, end = self._moment(data, at), self._moment(data, at + 8)
        used_before, used, _, size = struct.unpack_from("<4Q", data, at + 24)
        is_sound = kind <= _LAST_TYPE and max(used_before, used, size) < _LARGEST_HEAP
        if not is_sound or (start and end and (start > end or not used or not size)):
            raise UnreadableError("not a collection")
        return Event(start, end, kind in _MAJOR_TYPES, used, size), used_before > 0

    def _ring(self, data: bytes, at: int) -> Ring:
        state = at + 16 * RING_LENGTH
        if self._layout.is_old_style:
            first, length = struct.unpack_from("<2I", data, state)
            position = (first + length) % RING_LENGTH
        else:
            position, is_full = data[state : state + 2]
            length = RING_LENGTH if is_full else position
        if position >= RING_LENGTH or length > RING_LENGTH:
            raise UnreadableError("not a ring")
        places = (at + 16 * (index % RING_LENGTH) for index in range(position - length, position))
        entries = tuple(
            (int.from_bytes(data[x : x + 8], "little"), self._span(data, x + 8)) for x in places
        )
        if any(used >= _LARGEST_HEAP for used, _ in entries):
            raise UnreadableError("not a ring")
        return Ring(position, entries)

    def _span(self, data: bytes, at: int) -> int:
        form, unit = ("<d", 10**6) if self._layout.is_old_style else ("<q", 1000)
        span: float = struct.unpack_from(form, data, at)[0] * unit
        if not 0 <= span < _LONGEST_NS:
            raise UnreadableError("not a time")
        return round(span)

    def _moment(self, data: bytes, at: int) -> int:
        if not (moment := self._span(data, at)):
            return 0
        # V8 adds a microsecond, so that no time is 0.
        if not 0 < moment + self._clock_offset <= time.monotonic_ns() + 2000:
            raise UnreadableError("not a time in the past")
        return moment + self._clock_offset
