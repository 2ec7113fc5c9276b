"""Follows a jitdump, and the positions file beside it, as they grow."""

import os
from collections.abc import Callable, Iterator
from time import monotonic_ns
from typing import BinaryIO, NamedTuple, Self

from truestack.errors import FormatError
from truestack.formats import jitdump, positions_file
from truestack.formats.jitdump import Damage, DebugInfo, Load, Move, Unwinding
from truestack.formats.jitdump_reader import JitdumpReader
from truestack.formats.positions_file import CodePositions
from truestack.model.code import Code, CodeEvent, CodeLoaded, CodeMoved, CodeOutdated, MoreToRead
from truestack.model.events import END_OF_TIME, Mapped
from truestack.model.profile import Compilation
from truestack.model.reports import THIS_PROCESS
from truestack.runtimes import growth, positions, source_reasons
from truestack.runtimes.clock_shift import take_clock_shift
from truestack.runtimes.dump_gaps import DumpGaps
from truestack.runtimes.holes import Reclaimer
from truestack.runtimes.positions_follower import PositionsFollower
from truestack.runtimes.target import Host, new_chunks
from truestack.unwind.code_map import LARGEST_CODE, CodeMap

JITDUMP = "jitdump"
_A_YEAR_NS = 365 * 86400 * 10**9


class Dumped(NamedTuple):
    """A load, with the records that describe it."""

    load: Load
    lines: DebugInfo | None
    unwinding: Unwinding | None
    positions: CodePositions | None
    # It has none, but the positions file is damaged where they would be.
    lost_positions: bool = False


class JitdumpFile:
    """The records of a dump, with a way to bring their times onto the samples' clock."""

    def __init__(self, host: Host, marker: Mapped, file: BinaryIO, only_loads: bool) -> None:
        self.file = file
        self._host, self._marker = host, marker
        self._reader = JitdumpReader(only_loads=only_loads)
        self._shift: int | None = None
        self._refused = self._has_junk = False
        self._damage_taken_until = 0

    @classmethod
    def open(cls, host: Host, marker: Mapped, *, only_loads: bool = False) -> Self | None:
        take_clock_shift(host, marker)
        if file := host.target.open_mapped(marker):
            return cls(host, marker, file, only_loads)
        host.reports.warn(source_reasons.jitdump_not_found(path=marker.path, live=host.target.live))
        return None

    def records(self, final: bool) -> Iterator[jitdump.Record]:
        has_more = True
        while has_more:
            records, has_more = self.portion(final)
            yield from records

    def portion(self, final: bool) -> tuple[list[jitdump.Record], bool]:
        """The next records, and whether the file has more already."""
        if self._refused:
            return [], False
        try:
            records = self._reader.feed(next(new_chunks(self.file), b""))
            if self.file.tell() < os.fstat(self.file.fileno()).st_size:
                return records, True
            return records + (self._reader.finish() if final else []), False
        except FormatError as error:
            self._refused = True
            self._host.reports.warn(
                source_reasons.JITDUMP_UNUSABLE(path=self._marker.path, error=error)
            )
            return [], False

    @property
    def is_damaged(self) -> bool:
        """A runtime that is killed loses its buffer, and a repeated block costs nothing."""
        return self._has_junk or any(damage.kind == "junk" for damage in self._reader.damage)

    def take_damage(self) -> list[Damage]:
        """What has been found since the last call."""
        self._has_junk, damage = self.is_damaged, self._reader.damage
        new = [each for each in damage if each.offset >= self._damage_taken_until]
        # The reader looks back at the last.
        del damage[:-1]
        if new:
            self._damage_taken_until = new[-1].offset + 1
        return new

    def sample_time(self, record_time: int) -> int:
        if self._shift is None:
            self._shift = self._find_shift(record_time)
        return record_time and max(0, record_time + self._shift)

    def _find_shift(self, first_time: int) -> int:
        header = self._reader.header
        counts_cycles = header is not None and header.flags & jitdump.FLAG_ARCH_TIMESTAMP
        offset = self._host.clock_offset
        on_wall_clock = first_time + offset - self._marker.time > _A_YEAR_NS
        if not first_time or (self._host.monotonic and not counts_cycles and not on_wall_clock):
            return offset
        self._host.reports.warn(source_reasons.JITDUMP_ON_OTHER_CLOCK)
        return self._marker.time - first_time


class JitdumpFollower:
    """Reads a portion at a time, so that a long dump takes no more memory than a short one."""

    def __init__(
        self, host: Host, marker: Mapped, dump: JitdumpFile, make_code: Callable[[Dumped], Code]
    ) -> None:
        self.marker = marker
        # As `Runtime.longest_dump_lag_ns`, once the writer is known.
        self.longest_lag_ns: int | None = None
        self._read_at = 0
        self._host, self._dump, self._make_code = host, dump, make_code
        self._last_time = marker.time
        self._last_index = -1
        self._end_of_records = 0
        self._lines: DebugInfo | None = None
        self._unwinding: Unwinding | None = None
        file = host.target.open(os.path.splitext(marker.path)[0] + positions_file.SUFFIX)
        self._positions = (
            None
            if file is None
            else PositionsFollower(
                host, file, dump.sample_time, host.target.is_disposable(marker.path)
            )
        )
        self._reclaimer = Reclaimer(dump.file, host.target.is_disposable(marker.path))
        self._gaps = DumpGaps()
        # Where code has been, until some takes another's place.
        self._used: CodeMap | None = CodeMap()
        self._is_behind = self._is_final = False
        # Its size when it was last found to have stopped.
        self._stopped_at: int | None = None

    @classmethod
    def open(cls, host: Host, marker: Mapped, make_code: Callable[[Dumped], Code]) -> Self | None:
        dump = JitdumpFile.open(host, marker)
        return None if dump is None else cls(host, marker, dump, make_code)

    @property
    def known_until(self) -> int:
        """A writer may hold later records in its buffer. Ours, which writes positions, does not."""
        has_stopped = self._dump.file.closed or self._stopped_at == self._dump.file.tell()
        may_lag = self._host.target.live and self._positions is None and not has_stopped
        if not may_lag or (self.longest_lag_ns == 0 and not self._is_cut_by_a_buffer):
            return END_OF_TIME
        if self.longest_lag_ns and self._host.monotonic and not self._is_behind:
            return max(self._last_time, self._read_at - self.longest_lag_ns)
        return self._last_time + self._is_behind

    @property
    def is_empty(self) -> bool:
        return not self._end_of_records

    @property
    def _is_cut_by_a_buffer(self) -> bool:
        """Its writer may be of a version that does not flush."""
        file = self._dump.file
        return file.tell() > self._end_of_records and growth.ends_at_a_buffer(file)

    def read(self, final: bool) -> list[CodeEvent]:
        self._is_final = final
        return [] if self._is_behind else self._read_portion()

    def open_perf_map_beside(self) -> BinaryIO | None:
        """Where .NET puts it. One that ends before the dump does may be an earlier process's."""
        folder, name = os.path.split(self.marker.original_path)
        name = name.replace("jit-", "perf-").removesuffix(".dump") + ".map"
        if self._dump.file.closed or not (file := self._host.target.open(f"{folder}/{name}")):
            return None
        map_time, dump_time = (os.fstat(x.fileno()).st_mtime for x in (file, self._dump.file))
        if map_time < dump_time - 1:
            file.close()
            return None
        return file

    def close(self) -> None:
        self._dump.file.close()
        self._used = None
        if self._positions is not None:
            self._positions.file.close()

    def _read_portion(self) -> list[CodeEvent]:
        if self._dump.file.closed:
            return []
        self._read_at = monotonic_ns()
        records, self._is_behind = self._dump.portion(self._is_final)
        # The first time that is converted ties the two clocks, so it must be the dump's own.
        times = [self._dump.sample_time(record.time) for record in records]
        self._last_time = max([self._last_time, *times])
        indices = [record.code_index for record in records if isinstance(record, Load)]
        self._last_index = max([self._last_index, *indices])
        if records:
            self._end_of_records = records[-1].offset + records[-1].length
            self._reclaimer.free_before(self._end_of_records)
        events: list[CodeEvent] = []
        # Positions are written before their load, so they must be read after it.
        if self._positions is not None:
            beyond = (self._last_index, self._last_time) if self._is_behind else None
            events += self._positions.read(self._is_final, beyond)
        damage = self._dump.take_damage()
        events += self._events(records, times, [x.offset for x in damage if x.kind == "junk"])
        if self._is_behind:
            # The median is safe from a few wild times.
            middle = sorted(times)[len(times) // 2] if times else 0
            return [*events, MoreToRead(middle, self._read_portion)]
        return events + self._ending(any(each.kind == "cut" for each in damage))

    def _events(
        self, records: list[jitdump.Record], times: list[int], junk: list[int]
    ) -> list[CodeEvent]:
        """`junk` holds offsets, in order."""
        events: list[CodeEvent] = []
        skipping, junk = self._gaps.survey(records), junk[::-1]
        for time, record in zip(times, records, strict=True):
            while junk and junk[-1] < record.offset:
                junk.pop()
                self._pass_junk()
            if gap := self._gaps.before(record, time, record.offset in skipping):
                events.append(self._outdated(*gap))
            if isinstance(record, DebugInfo):
                self._lines = record
            elif isinstance(record, Unwinding):
                self._unwinding = record
            elif isinstance(record, Move):
                self._used = None
                events.append(CodeMoved(time, record.old_address, record.new_address))
            elif isinstance(record, Load):
                events += self._load(time, record)
        if junk:
            self._pass_junk()
        return events

    def _pass_junk(self) -> None:
        self._host.reports.warn(source_reasons.JITDUMP_DAMAGED)
        self._gaps.junk()
        # Their load may be in the junk, and they would describe the next one.
        self._lines = self._unwinding = None

    def _load(self, time: int, load: Load) -> list[CodeEvent]:
        follower = self._positions
        described = follower.take(load.code_index) if follower else None
        is_lost = bool(follower and not described and follower.may_have_lost(load.code_index))
        dumped = Dumped(load, self._lines, self._unwinding, described, is_lost)
        self._lines = self._unwinding = None
        if described and described.tier and not described.moved:
            function = positions.function_of(described.table.function, self._host.reports)
            compilation = Compilation(time, THIS_PROCESS, function, described.tier)
            self._host.reports.compilations.append(compilation)
        if not 0 < load.size <= LARGEST_CODE:
            return []
        if self._used is not None and self._used.load(load.address, load.size, None):
            self._used = None
        return [CodeLoaded(time, load.address, load.size, self._make_code(dumped))]

    def _ending(self, is_cut: bool) -> list[CodeEvent]:
        """Whether the dump has stopped short, now that all of it has been read."""
        file = self._dump.file
        if self._stopped_at == file.tell():
            return []
        cause: str | None = None
        head = os.pread(file.fileno(), jitdump.LOAD_HEAD.size, self._end_of_records)
        if growth.has_shrunk(file):
            cause = source_reasons.EMPTIED
        elif os.fstat(file.fileno()).st_size == file.tell():
            cause = growth.obstacle(self._host.target, file)
        if cause is None and self._is_final:
            if (junk_after := self._gaps.unexplained_junk) is not None:
                return [self._outdated(junk_after, source_reasons.ENDS_IN_JUNK)]
            if is_cut and self._end_of_records:
                if self._has_lost_only_a_buffer(head):
                    self._host.reports.warn(source_reasons.BUFFER_LOST(source=JITDUMP))
                    return []
                cause = source_reasons.ENDS_IN_MID_RECORD
        follower = self._positions
        # A writer that goes on without its positions shows that by loads beyond them.
        if (
            cause is None
            and follower
            and follower.why_stopped
            and follower.has_reached(self._last_index)
        ):
            cause = source_reasons.STOPPED_WITH_POSITIONS(cause=follower.why_stopped)
        if cause is None:
            return []
        self._stopped_at = file.tell()
        lost_since = self._gaps.last_time
        if self._end_of_records and len(head) >= jitdump.PREFIX.size:
            # Nothing was lost before the record that is cut, which still has its time.
            time = self._dump.sample_time(jitdump.PREFIX.unpack_from(head)[2])
            lost_since = time if lost_since < time < lost_since + _A_YEAR_NS else lost_since
        return [self._outdated(lost_since, cause)]

    def _has_lost_only_a_buffer(self, cut_record: bytes) -> bool:
        """A JIT that has never reused an address is unlikely to have begun in its last records."""
        if self._used is None or self._positions is not None:
            return False
        if len(cut_record) == jitdump.LOAD_HEAD.size:
            kind, *_, address, size, _ = jitdump.LOAD_HEAD.unpack(cut_record)
            end = address + min(size, LARGEST_CODE)
            if kind == jitdump.MOVE or (
                kind == jitdump.LOAD and self._used.is_occupied(address, end)
            ):
                return False
        return growth.ends_at_a_buffer(self._dump.file)

    def _outdated(self, time: int, cause: str) -> CodeOutdated:
        self._host.reports.warn(source_reasons.SOURCE_STOPPED(source=JITDUMP, cause=cause))
        return CodeOutdated(time, source_reasons.OUTDATED(source=JITDUMP, cause=cause))
