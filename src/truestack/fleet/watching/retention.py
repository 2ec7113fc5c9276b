"""Keeps one service's files within a size and an age, by removing the oldest."""

import heapq
import math
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from truestack.fleet import layout
from truestack.fleet.places import Entry, Place

# Writers put a source text again once it is this old, and ask its age this often.
RENEWAL_SECONDS = 1800
# So no window that starts this long after a text was put can need it. Half is for clocks' errors.
_SOURCE_LEASE_SECONDS = 4 * RENEWAL_SECONDS
_DAY_SECONDS = 86400
# A little more than need be is removed, so that the next windows need no listing.
_TRIMMED_TO = 0.97
_MOST_AT_ONCE = 20_000
# Listings, which find what other hosts have added, take this share of the time at most.
_LISTING_SHARE = 1 / 2000
_LONGEST_INTERVAL_SECONDS = 3600


class Limits(NamedTuple):
    most_bytes: float = math.inf
    most_seconds: float = math.inf


class _Item(NamedTuple):
    """A window, a source text or a rollup's batch. They are removed in the order of `start`.

    A text's `start` is when its lease ends, so it goes only after all the windows that can need it.
    """

    start: float
    end: float
    size: int
    keys: tuple[str, ...]
    is_source: bool = False


class Retention:
    """It counts and removes only files whose names are of our layout, from any host."""

    def __init__(self, place: Place, service: str, limits: Limits) -> None:
        self._place, self._limits = place, limits
        folder = f"service={layout.service_folder(service)}"
        # In the order in which a rollup moves data, so that none is missed.
        self.prefixes = [f"{x}/{folder}" for x in (layout.WINDOWS, layout.DAILY, layout.SOURCES)]
        # As of the last listing, with what we have added since.
        self._bytes = self._source_bytes = 0
        self._newest = self._next_listing = -math.inf
        self._is_stuck = False

    def has_room_for_source(self, size: int) -> bool:
        """Texts that are in use cannot be removed, so they may not crowd the windows out."""
        return self._source_bytes + size <= self._limits.most_bytes / 2

    def added(self, size: int, *, is_source: bool) -> None:
        self._bytes += size
        self._source_bytes += size * is_source

    def enforce_if_due(self) -> None:
        is_over = self._bytes > self._limits.most_bytes and not self._is_stuck
        if self._limits == Limits() or not (is_over or time.monotonic() >= self._next_listing):
            return
        began = time.monotonic()
        try:
            self._is_stuck = True
            self.enforce(time.time())
            self._is_stuck = self._bytes > self._limits.most_bytes
        finally:
            interval = (time.monotonic() - began) / _LISTING_SHARE
            self._next_listing = began + min(interval, _LONGEST_INTERVAL_SECONDS)

    def enforce(self, now: float) -> None:
        """The newest window stays unless it is too old, whatever its size."""
        most_bytes, most_seconds = self._limits
        goal = math.inf
        while True:
            self._bytes = self._source_bytes = 0
            self._newest = -math.inf
            oldest = heapq.nsmallest(_MOST_AT_ONCE, map(self._counted, self._items()))
            goal = most_bytes * _TRIMMED_TO if self._bytes > most_bytes else goal
            doomed = []
            for item in oldest:
                is_too_much = self._bytes > goal and item.start < min(self._newest, now)
                if not (is_too_much or item.end < now - most_seconds):
                    break
                doomed.append(item)
                self.added(-item.size, is_source=item.is_source)
            self._remove(doomed)
            if len(doomed) < _MOST_AT_ONCE:
                return

    def _counted(self, item: _Item) -> _Item:
        self.added(item.size, is_source=item.is_source)
        if not item.is_source:
            self._newest = max(self._newest, item.start)
        return item

    def _items(self) -> Iterator[_Item]:
        batches: dict[tuple[str, str], list[Entry]] = {}
        marks: dict[tuple[str, str], str] = {}
        for entry in (each for prefix in self.prefixes for each in self._place.list(prefix)):
            match key := layout.parse(entry.key):
                case layout.WindowKey():
                    yield _Item(key.start_ns / 1e9, key.end_ns / 1e9, entry.size, (entry.key,))
                case layout.SourceKey():
                    end = _lease_end(entry)
                    yield _Item(end, end, entry.size, (entry.key,), is_source=True)
                case layout.BatchKey():
                    batches.setdefault((key.date, key.batch), []).append(entry)
                    if key.table is None:
                        marks[key.date, key.batch] = entry.key
        # A batch without its mark is a rollup's work in progress, and that rollup's to clear.
        for (day, batch), mark in marks.items():
            try:
                start = datetime.fromisoformat(day).replace(tzinfo=UTC).timestamp()
            except ValueError:
                continue
            files = batches[day, batch]
            keys = mark, *(each.key for each in files if each.key != mark)
            yield _Item(start, start + _DAY_SECONDS, sum(each.size for each in files), keys)

    def _remove(self, items: list[_Item]) -> None:
        """A batch loses its mark first, so that no reader takes a part of it for the whole."""
        self._place.delete(item.keys[0] for item in items if not item.is_source)
        self._place.delete(key for item in items for key in item.keys[1:])
        for item in (each for each in items if each.is_source):
            # A writer may have renewed it since the listing.
            entry = self._place.stat(item.keys[0])
            if entry and _lease_end(entry) < item.end + RENEWAL_SECONDS:
                self._place.delete(item.keys)


def _lease_end(source: Entry) -> float:
    return source.modified + _SOURCE_LEASE_SECONDS
