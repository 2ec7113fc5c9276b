"""The records that injection adds to a recording, and those that it takes out."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple

from truestack.formats.perf_data_features import Feature
from truestack.formats.perf_data_stream import KERNEL_RECORDS, UserRecord
from truestack.formats.perf_writer import RecordMaker
from truestack.model.events import END_OF_TIME
from truestack.tools.inject.grouping import Ranges
from truestack.tools.inject.perf_recording import Mapping, Recording
from truestack.tools.inject.sources import Placement

# Far above the kernel's highest thread id.
_UNUSED_TIDS = 1 << 30


class Home(NamedTuple):
    """An ELF file, where its start is mapped, and how much of it: nothing if there is no room."""

    path: bytes
    base: int
    tables_size: int


class Edits:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._make = RecordMaker(recording.data.events[0].attr)
        self._added: list[tuple[int, bytes]] = []
        self._dropped: dict[int, set[tuple[int, int]]] = defaultdict(set)
        self._tables_mapped: set[tuple[int, Home]] = set()

    def map_code(self, pid: int, placement: Placement, home: Home) -> None:
        """Call in order of time, so that tables are mapped before the code that needs them."""
        time, address, size, _ = placement
        path, base, tables_size = home
        if tables_size and (pid, home) not in self._tables_mapped:
            self._tables_mapped.add((pid, home))
            self._added.append((time, self._make.mapping(time, pid, base, tables_size, 0, path)))
        self._added.append(
            (time, self._make.mapping(time, pid, address, size, address - base, path))
        )

    def forget_rules(self, pid: int, time: int) -> None:
        """Perf caches unwinding rules by address, and would apply old ones to new code.

        It empties the cache only when a named thread is renamed by exec. Doing that to a thread
        that never existed has no other effect.
        """
        for by_exec in (False, True):
            record = self._make.naming(time, pid, _UNUSED_TIDS | pid, b"inject", by_exec=by_exec)
            self._added.append((time, record))

    def protect(self, pids: set[int], ours: Ranges, *, since: int) -> None:
        """The kernel reports memory anew at each mprotect, and perf would forget what was there."""
        for pid in pids:
            for mapping in self._recording.mappings_of[pid]:
                is_later = mapping.event.time >= since or not self._recording.has_times
                if is_later and mapping.has_no_file and ours.overlaps(*mapping.span):
                    self.drop(mapping)

    def drop(self, mapping: Mapping) -> None:
        self._dropped[mapping.piece].add((mapping.offset, mapping.length))

    def records(self) -> Iterator[bytes | memoryview]:
        """Each new record goes just before the first later one, so perf's rounds stay in order."""
        self._added.sort(key=itemgetter(0))
        recording, done = self._recording, 0
        for number, (kind, piece) in enumerate(recording.data.pieces()):
            if kind == KERNEL_RECORDS:
                newest = recording.newest[number] if recording.has_times else END_OF_TIME
                due = bisect_right(self._added, newest, done, key=itemgetter(0))
                yield from map(itemgetter(1), self._added[done:due])
                done = due
            elif (
                kind == UserRecord.FINISHED_ROUND and Feature.DIR_FORMAT in recording.data.features
            ):
                continue  # The rounds of one thread's file say nothing of the next file.
            start = 0
            for offset, length in sorted(self._dropped.get(number, ())):
                yield piece[start:offset]
                start = offset + length
            yield piece[start:]
