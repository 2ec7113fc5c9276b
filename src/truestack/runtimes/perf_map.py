"""Follows a perf map, which names JIT code but gives neither times nor unwinding information."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from typing import BinaryIO, NamedTuple

from truestack.formats.perf_map import PerfMapReader, Row, decoded
from truestack.model.code import Code, CodeEvent, CodeLoaded, CodeOutdated, Step
from truestack.model.frames import Frame
from truestack.model.reasons import Reason
from truestack.runtimes import growth, source_reasons
from truestack.runtimes.target import Host, new_chunks
from truestack.unwind.code_map import LARGEST_CODE, CodeMap

_SOURCE = "perf map"
_MOST_UNPLACED = 1 << 16
# A JIT that compiles block by block writes each over the jump that ended the one before.
_LONGEST_JUMP = 6


class _Doubted(Code):
    def __init__(self, code: Code, reason: Reason) -> None:
        self._code, self._reason = code, reason

    def frames(self, offset: int) -> Sequence[Frame]:
        return [frame._replace(unsure=self._reason) for frame in self._code.frames(offset)]

    def step(self, offset: int, interrupted: bool) -> Step:
        return self._code.step(offset, interrupted)


class _Line(NamedTuple):
    size: int
    name: str
    # Among the map's entries, from 0.
    number: int
    # Other code has had the address.
    reused: bool


class _Listing:
    """The entries that no later one has replaced. Its size follows them, not the map's length."""

    def __init__(self) -> None:
        self.count = 0
        self.reuses_addresses = False
        # Entries with a lower number came before a gap.
        self.first_after_gap = 0
        self._placed = CodeMap()
        self._lines: dict[int, _Line] = {}
        self._changed: set[int] = set()
        # By start and size, oldest first. Most churn cancels out here, which is cheap.
        self._unplaced: dict[tuple[bytes, bytes], tuple[bytes, int, bool]] = {}

    def add(self, rows: Iterable[Row]) -> None:
        unplaced, number = self._unplaced, self.count
        for start, size, name in rows:
            earlier = unplaced.pop((start, size), None)
            reused = earlier is not None and (earlier[2] or earlier[0] != name)
            unplaced[start, size] = name, number, reused
            number += 1
        self.count = number
        if len(unplaced) > _MOST_UNPLACED:
            self._place_all()

    def take_changes(self) -> list[tuple[int, _Line]]:
        """By start, in the map's order."""
        self._place_all()
        changes = [(start, self._lines[start]) for start in self._changed]
        self._changed.clear()
        return sorted(changes, key=lambda change: change[1].number)

    def _place_all(self) -> None:
        for (start, size), (name, number, reused) in self._unplaced.items():
            if (entry := decoded((start, size, name))) and 0 < entry.size <= LARGEST_CODE:
                self._place(entry.start, _Line(entry.size, entry.name, number, reused))
        self._unplaced.clear()

    def _place(self, start: int, line: _Line) -> None:
        reused = line.reused
        for other in self._placed.clear(start, start + line.size):
            earlier = self._lines.pop(other.start)
            self._changed.discard(other.start)
            continues = earlier.name == line.name or other.end - start <= _LONGEST_JUMP
            if other.start < start and continues and earlier.number >= self.first_after_gap:
                self._keep(other.start, earlier._replace(size=start - other.start))
            else:
                reused |= earlier.reused or earlier.name != line.name
        self.reuses_addresses |= reused
        self._keep(start, line._replace(reused=True) if reused else line)

    def _keep(self, start: int, line: _Line) -> None:
        self._placed.load(start, line.size, None)
        self._lines[start] = line
        self._changed.add(start)


class PerfMapFollower:
    def __init__(
        self,
        host: Host,
        make_code: Callable[[int, int, str], Code],
        look_elsewhere: Callable[[], BinaryIO | None],
    ) -> None:
        self.found = False
        self._look_elsewhere = look_elsewhere
        self._host, self._make_code = host, make_code
        self._file: BinaryIO | None = None
        self._reader = PerfMapReader()
        self._listing = _Listing()
        self._last_read = 0
        # The date of the latest lines. What the map lacks is no older.
        self._last_growth = 0
        self._ends_in_mid_line = False
        # Its size when it was last found to be stuck.
        self._stuck_at: int | None = None

    def read(self, final: bool) -> list[CodeEvent]:
        if not self.found:
            self._file = self._host.target.open_perf_map() or self._look_elsewhere()
            self.found = self._file is not None
        if (file := self._file) is None:
            return []
        # While recording, a line was written after the read that did not find it.
        since = self._last_read
        self._last_read = time.monotonic_ns() if self._host.target.live else 0
        events: list[CodeEvent] = []
        if growth.has_shrunk(file):
            file.seek(0)
            self._reader, self._ends_in_mid_line = PerfMapReader(), False
            self._listing.first_after_gap = self._listing.count
            events.append(self._outdated(since, source_reasons.EMPTIED))
        # A map that stopped in mid-line is buffered, so what follows may be as old as that line.
        lags, position = self._ends_in_mid_line, file.tell()
        written = self._last_growth if lags else since
        gap = self._read_lines(file)
        if file.tell() > position:
            self._last_growth = since
        cut_line = None
        self._ends_in_mid_line = self._reader.is_in_mid_line
        if final:
            if self._reader.skipped:
                self._host.reports.warn(source_reasons.PERF_MAP_DAMAGED)
            cut_line = self._listing.count
            self._listing.add(self._reader.feed_rows(b"\n"))

        for start, line in self._listing.take_changes():
            if gap is not None and line.number >= gap:
                events.append(self._after_gap(written, gap))
                gap = None
            events += self._loads(start, line, written, lags, line.number == cut_line)
        if gap is not None:
            events.append(self._after_gap(written, gap))
        return events + self._ending(file, since, final)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        # Code refers back to its process, so only a full collection would free this.
        self._listing = _Listing()

    def _read_lines(self, file: BinaryIO) -> int | None:
        """Gives the number of the first entry after the last gap, if there is one."""
        gap = None
        # A writer may be faster than we are.
        end = os.fstat(file.fileno()).st_size
        for chunk in new_chunks(file):
            rows = self._reader.feed_rows(chunk)
            if self._reader.last_gap is not None:
                gap = self._listing.count + self._reader.last_gap
            self._listing.add(rows)
            if file.tell() > end:
                break
        return gap

    def _loads(
        self, start: int, line: _Line, written: int, lags: bool, is_cut: bool
    ) -> list[CodeEvent]:
        code = self._make_code(start, line.size, line.name)
        if is_cut:
            code = _Doubted(code, source_reasons.PERF_MAP_CUT_NAME)
        if not line.reused:
            return [CodeLoaded(written, start, line.size, code, announced_late=True)]
        doubted = CodeLoaded(
            written, start, line.size, _Doubted(code, source_reasons.PERF_MAP_REUSED), not lags
        )
        # The change came at some time before this read. A line that has begun may tell of another.
        if self._last_read and not self._ends_in_mid_line:
            return [doubted, CodeLoaded(self._last_read, start, line.size, code)]
        return [doubted]

    def _after_gap(self, time: int, first_after: int) -> CodeOutdated:
        self._listing.first_after_gap = first_after
        return self._outdated(time, source_reasons.HAS_TORN_LINES)

    def _ending(self, file: BinaryIO, since: int, final: bool) -> list[CodeEvent]:
        if self._stuck_at == file.tell():
            return []
        if obstacle := growth.obstacle(self._host.target, file):
            if file.tell() < os.fstat(file.fileno()).st_size:
                return []
            self._stuck_at = file.tell()
            lost_since = self._last_growth if self._ends_in_mid_line else since
            # The second date of a reused address is this read's.
            times = {lost_since, self._last_read}
            return [self._outdated(time, obstacle) for time in sorted(times)]
        if not (final and self._ends_in_mid_line):
            return []
        if growth.ends_at_a_buffer(file) and not self._listing.reuses_addresses:
            self._host.reports.warn(source_reasons.BUFFER_LOST(source=_SOURCE))
            return []
        return [self._outdated(self._last_growth, source_reasons.ENDS_IN_MID_LINE)]

    def _outdated(self, time: int, cause: str) -> CodeOutdated:
        self._host.reports.warn(source_reasons.SOURCE_STOPPED(source=_SOURCE, cause=cause))
        return CodeOutdated(time, source_reasons.OUTDATED(source=_SOURCE, cause=cause))
