"""Follows a jitdump, and the positions file beside it, as they grow."""

import os
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple, Self

from truestack.errors import FormatError
from truestack.formats import jitdump, positions_file
from truestack.formats.jitdump import DebugInfo, Load, Move, Unwinding
from truestack.formats.jitdump_reader import JitdumpReader
from truestack.formats.positions_file import CodePositions, DeoptEvent, PositionsReader
from truestack.model.code import Code, CodeEvent, CodeFreed, CodeLoaded, CodeMoved
from truestack.model.events import END_OF_TIME, Mapped
from truestack.model.profile import Compilation, Deopt
from truestack.runtimes import positions
from truestack.runtimes.target import Host, new_chunks
from truestack.unwind.code_map import LARGEST_CODE


class Dumped(NamedTuple):
    """A load, with the records that describe it."""

    load: Load
    lines: DebugInfo | None
    unwinding: Unwinding | None
    positions: CodePositions | None


class JitdumpFile:
    """The records of a dump, with a way to bring their times onto the samples' clock."""

    def __init__(self, host: Host, marker: Mapped, file: BinaryIO, only_loads: bool) -> None:
        self.file = file
        self._host, self._marker = host, marker
        self._reader = JitdumpReader(only_loads=only_loads)
        self._shift: int | None = None
        self._refused = False

    @classmethod
    def open(cls, host: Host, marker: Mapped, *, only_loads: bool = False) -> Self | None:
        if file := host.target.open_mapped(marker):
            return cls(host, marker, file, only_loads)
        remedy = "" if host.target.live else ": pass it along with the recording"
        host.builder.warn(f"The jitdump {marker.path} was not found{remedy}.")
        return None

    def records(self, final: bool) -> Iterator[jitdump.Record]:
        if self._refused:
            return
        try:
            for chunk in new_chunks(self.file):
                yield from self._reader.feed(chunk)
            if final:
                yield from self._reader.finish()
        except FormatError as error:
            self._refused = True
            self._host.builder.warn(f"The jitdump {self._marker.path} is unusable: {error}.")

    @property
    def is_damaged(self) -> bool:
        """A runtime that is killed loses its buffer, and a repeated block costs nothing."""
        return any(damage.kind == "junk" for damage in self._reader.damage)

    def sample_time(self, record_time: int) -> int:
        if self._shift is None:
            self._shift = self._find_shift(record_time)
        return record_time and max(0, record_time + self._shift)

    def _find_shift(self, first_time: int) -> int:
        header = self._reader.header
        counts_cycles = header is not None and header.flags & jitdump.FLAG_ARCH_TIMESTAMP
        a_year = 365 * 86400 * 10**9
        offset = self._host.clock_offset
        on_wall_clock = first_time + offset - self._marker.time > a_year
        if not first_time or (self._host.monotonic and not counts_cycles and not on_wall_clock):
            return offset
        self._host.builder.warn(
            "A jitdump and the samples are on different clocks, so code that reused an address may "
            "be misnamed. Both should use CLOCK_MONOTONIC (`perf record -k mono`)."
        )
        return self._marker.time - first_time


class JitdumpFollower:
    def __init__(
        self, host: Host, marker: Mapped, dump: JitdumpFile, make_code: Callable[[Dumped], Code]
    ) -> None:
        self.marker = marker
        self._host, self._dump, self._make_code = host, dump, make_code
        self._last_time = marker.time
        self._lines: DebugInfo | None = None
        self._unwinding: Unwinding | None = None
        stem = os.path.splitext(marker.path)[0]
        self._positions_file = host.target.open(stem + positions_file.SUFFIX)
        self._positions_reader = PositionsReader()
        self._positions: dict[int, CodePositions] = {}
        host.builder.run.deopts_logged |= self._positions_file is not None

    @classmethod
    def open(cls, host: Host, marker: Mapped, make_code: Callable[[Dumped], Code]) -> Self | None:
        dump = JitdumpFile.open(host, marker)
        return None if dump is None else cls(host, marker, dump, make_code)

    @property
    def known_until(self) -> int:
        """A writer may hold later records in its buffer. Ours, which writes positions, does not."""
        may_lag = self._host.target.live and self._positions_file is None
        return self._last_time if may_lag else END_OF_TIME

    def read(self, final: bool) -> list[CodeEvent]:
        records = list(self._dump.records(final))
        if final and self._dump.is_damaged:
            self._host.builder.warn(
                "A jitdump is damaged. Its whole records were used; `truestack check` tells more."
            )
        # The first time that is converted ties the two clocks, so it must be the dump's own.
        times = [self._dump.sample_time(record.time) for record in records]
        # Positions are written before their load, so they must be read after it.
        events = self._read_positions(final)
        for time, record in zip(times, records, strict=True):
            self._last_time = max(self._last_time, time)
            if isinstance(record, DebugInfo):
                self._lines = record
            elif isinstance(record, Unwinding):
                self._unwinding = record
            elif isinstance(record, Move):
                events.append(CodeMoved(time, record.old_address, record.new_address))
            elif isinstance(record, Load):
                events += self._load(time, record)
        return events

    def close(self) -> None:
        self._dump.file.close()
        if self._positions_file is not None:
            self._positions_file.close()

    def _load(self, time: int, load: Load) -> list[CodeEvent]:
        described = self._positions.pop(load.code_index, None)
        dumped = Dumped(load, self._lines, self._unwinding, described)
        self._lines = self._unwinding = None
        if described and described.tier and not described.moved:
            function = positions.function_of(described.table.function, self._host.builder)
            compilation = Compilation(time, self._host.process, function, described.tier)
            self._host.builder.compilations.append(compilation)
        if not 0 < load.size <= LARGEST_CODE:
            return []
        return [CodeLoaded(time, load.address, load.size, self._make_code(dumped))]

    def _read_positions(self, final: bool) -> list[CodeEvent]:
        if self._positions_file is None:
            return []
        reader, builder = self._positions_reader, self._host.builder
        try:
            records = [r for chunk in new_chunks(self._positions_file) for r in reader.feed(chunk)]
            records += reader.finish() if final else []
        except FormatError as error:
            builder.warn(f"A positions file is unusable: {error}.")
            self._positions_file.close()
            self._positions_file = None
            return []
        while reader.warnings:
            builder.warn(reader.warnings.pop(0))
        if final and reader.damage:
            line, cause = reader.damage[0]
            builder.warn(f"A positions file is damaged, first on line {line}: {cause}.")
        events: list[CodeEvent] = []
        for record in records:
            if isinstance(record, CodePositions):
                self._positions[record.code_index] = record
            elif isinstance(record, DeoptEvent):
                builder.deopts.append(self._deopt(record))
            else:
                events.append(CodeFreed(self._dump.sample_time(record.time), record.address))
        return events

    def _deopt(self, event: DeoptEvent) -> Deopt:
        builder = self._host.builder
        return Deopt(
            self._dump.sample_time(event.time),
            self._host.process,
            positions.function_of(event.function, builder),
            event.tier,
            event.kind,
            event.reason,
            event.explanation or "An assumption of the optimized code no longer held.",
            tuple(positions.frames_of(event.stack, event.tier, builder)),
        )
