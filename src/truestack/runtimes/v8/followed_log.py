"""Follows the log of one isolate as it grows, and brings its events onto the samples' clock."""

import time
from bisect import bisect_left
from collections.abc import Iterable

from truestack.model.code import CodeEvent, CodeFreed, CodeLoaded, CodeMoved
from truestack.runtimes.target import Host
from truestack.runtimes.v8.builtins import Builtin, BuiltinBlock
from truestack.runtimes.v8.clock import LogClock
from truestack.runtimes.v8.code_table import PAGE_BYTES, CodeRow
from truestack.runtimes.v8.isolate import Isolate, SamplerRecord
from truestack.runtimes.v8.paired_dump import IN_HISTORY, PairedDump
from truestack.runtimes.v8.row_objects import LoggedCode

# What a log has told this long before its process was first seen, no sample can have seen change.
_CLOCK_MARGIN_NS = 100_000_000
_FEW_ROWS = 4096
_LOADS_THAT_DATE_A_LOG = 32
_ROWS_WORTH_A_SWEEP = 10_000


class FollowedLog:
    def __init__(self, host: Host, isolate: Isolate, dump: PairedDump, opened: int | None) -> None:
        self.isolate = isolate
        self.clock = LogClock(host.started, opened)
        self.has_ended = False
        self._host, self._dump = host, dump
        self._unsent: list[CodeLoaded | CodeMoved | CodeFreed] = []
        # Until the first read ends: machine code from before the first sample.
        self._history: list[CodeRow] = []
        self._worth_thinning = _FEW_ROWS
        isolate.take_history = self._take_history
        self._read_at = self._sent_at = 0
        self._loads = 0
        # Pages that were found unmapped, and those that have had no new rows since.
        self._unmapped: list[int] = []
        self._untouched: set[int] = set()
        self._next_sweep = _ROWS_WORTH_A_SWEEP

    def feed(self, text: bytes) -> None:
        table, clock = self.isolate.table, self.clock
        # A move came after the read that did not find it.
        table.moves_after = self._sent_at and self._sent_at - clock.began_at_the_earliest
        if clock.is_known:
            table.sampled_since = self._host.started - _CLOCK_MARGIN_NS - clock.began
        self._take(self.isolate.feed(text))
        if self.isolate.take_history and table.time < table.sampled_since:
            table.advance(max([table.time, *table.steps]))
            table.steps = []

    def finish(self) -> None:
        self._take(self.isolate.finish())

    def was_read(self, began_at: int) -> None:
        """For a live log, which has been read to its end since `began_at`."""
        self._read_at = began_at
        if self.isolate.table.time:
            self.clock.saw_by(time.monotonic_ns(), self.isolate.table.time)
        self._clear_unmapped_pages()

    def events(self) -> list[CodeEvent]:
        """The machine code that has been read since the last call."""
        events: list[CodeEvent] = []
        if not self._loads:
            self._date_by_mappings(self.isolate.table.time)
        self._end_history()
        self.isolate.take_history = None
        began, earliest = self.clock.began_at_the_earliest, 0
        for event in self._unsent:
            # The order of lines must hold.
            if type(event) is CodeLoaded:
                logged, start, size, code, announced_late = event
                earliest = max(earliest, began + logged)
                events.append(CodeLoaded(earliest, start, size, code, announced_late))
                continue
            floor = self._sent_at if type(event) is CodeMoved else 0
            earliest = max(earliest, began + event.time, floor)
            events.append(event._replace(time=earliest))
        self._unsent, self._sent_at = [], self._read_at
        return events

    def _take(self, news: Iterable[CodeEvent | SamplerRecord]) -> None:
        for event in news:
            if type(event) is CodeLoaded:
                if self._history and type(event.code) is LoggedCode:
                    self._end_history()
                self._unsent.append(event)
                if type(event.code) not in (Builtin, BuiltinBlock):
                    if not self._loads:
                        self._date_by_mappings(event.time)
                    self._loads += 1
                    self._dump.logged(event, self.clock)
            elif isinstance(event, (CodeMoved, CodeFreed)):
                self._end_history()
                self._unsent.append(event)

    def _clear_unmapped_pages(self) -> None:
        """From V8 12.4 on, the log does not say which page it has freed.

        What moved out of a page was logged before that was unmapped, so it takes one more read.
        """
        table = self.isolate.table
        for page in self._untouched.intersection(self._unmapped):
            table.clear_page(page)
        self._unmapped = []
        self._untouched.clear()
        rows = table.counts[0]
        if rows > self._next_sweep and table.logs_pages:
            self._next_sweep = rows + _ROWS_WORTH_A_SWEEP
            if ranges := self._host.target.mapped_ranges():
                self._untouched = table.watch_pages()
                self._unmapped = [x for x in self._untouched if _is_unmapped(x, ranges)]
        self._next_sweep = min(self._next_sweep, rows + _ROWS_WORTH_A_SWEEP)

    def _take_history(self, rows: list[CodeRow]) -> bool:
        """Of all that was compiled before we attached, only what is still alive gets events."""
        if self._loads < _LOADS_THAT_DATE_A_LOG:
            return False
        self._dump.logged_long_ago(rows)
        self._history += rows
        if len(self._history) > self._worth_thinning:
            self._history = [row for row in self._history if not row.died_unsampled]
            self._worth_thinning = len(self._history) * 5 // 4 + _FEW_ROWS
        return True

    def _end_history(self) -> None:
        for row in self._history:
            if not row.died_unsampled:
                code = LoggedCode(self.isolate.objects, row)
                code.take_instructions(IN_HISTORY, None)
                self._unsent.append(CodeLoaded(row.time, row.start, row.size, code))
        self._history = []

    def _date_by_mappings(self, first_code_time: int) -> None:
        if self.isolate.code_range is not None:
            self.clock.saw_mapped(self._host.mappings, self.isolate.code_range, first_code_time)


def _is_unmapped(page: int, ranges: list[tuple[int, int]]) -> bool:
    """`ranges` are starts and ends, in order."""
    before = bisect_left(ranges, (page + PAGE_BYTES, 0))
    return before == 0 or ranges[before - 1][1] <= page
