"""Follows the log of one isolate as it grows, and brings its events onto the samples' clock."""

import time
from bisect import bisect_left
from collections.abc import Iterable

from truestack.model.code import CodeEvent, CodeFreed, CodeLoaded, CodeMoved
from truestack.runtimes.target import Host
from truestack.runtimes.v8.builtins import Builtin, BuiltinBlock
from truestack.runtimes.v8.clock import LogClock
from truestack.runtimes.v8.code_table import PAGE_BYTES
from truestack.runtimes.v8.isolate import Isolate, SamplerRecord
from truestack.runtimes.v8.paired_dump import PairedDump
from truestack.runtimes.v8.row_objects import LoggedCode

# What a log has told this long before its process was first seen, no sample can have seen change.
_CLOCK_MARGIN_NS = 100_000_000
_FEW_EVENTS = 4096
_ROWS_WORTH_A_SWEEP = 10_000


class FollowedLog:
    def __init__(self, host: Host, isolate: Isolate, dump: PairedDump, opened: int | None) -> None:
        self.isolate = isolate
        self.clock = LogClock(host.started, opened)
        self.has_ended = False
        self._host, self._dump = host, dump
        self._unsent: list[CodeLoaded | CodeMoved | CodeFreed] = []
        self._worth_thinning = _FEW_EVENTS
        self._read_at = self._sent_at = 0
        self._has_generated_code = False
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
        if table.time < table.sampled_since:
            self._skip_history()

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
        if not self._has_generated_code:
            self._date_by_mappings(self.isolate.table.time)
        if self._worth_thinning > _FEW_EVENTS and self._is_all_history():
            self._drop_dead_loads()
        began, earliest = self.clock.began_at_the_earliest, 0
        for event in self._unsent:
            # The order of lines must hold.
            floor = self._sent_at if type(event) is CodeMoved else 0
            earliest = max(earliest, began + event.time, floor)
            events.append(event._replace(time=earliest))
        self._unsent, self._sent_at, self._worth_thinning = [], self._read_at, _FEW_EVENTS
        return events

    def _take(self, news: Iterable[CodeEvent | SamplerRecord]) -> None:
        for event in news:
            if type(event) is CodeLoaded:
                self._unsent.append(event)
                if type(event.code) not in (Builtin, BuiltinBlock):
                    if not self._has_generated_code:
                        self._has_generated_code = True
                        self._date_by_mappings(event.time)
                    self._dump.logged(event, self.clock)
            elif isinstance(event, (CodeMoved, CodeFreed)):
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

    def _skip_history(self) -> None:
        """Of all that a process did before we attached, only what is still alive is of use."""
        table = self.isolate.table
        table.advance(max([table.time, *table.steps]))
        table.steps = []
        if len(self._unsent) > self._worth_thinning:
            self._drop_dead_loads()
            self._worth_thinning = len(self._unsent) * 5 // 4 + _FEW_EVENTS

    def _is_all_history(self) -> bool:
        return self.isolate.table.time < self.isolate.table.sampled_since

    def _drop_dead_loads(self) -> None:
        """A move needs the load that it starts from, which is never marked as dead."""
        self._unsent = [
            event
            for event in self._unsent
            if not (
                type(event) is CodeLoaded
                and type(event.code) is LoggedCode
                and event.code.row.is_dead
            )
        ]

    def _date_by_mappings(self, first_code_time: int) -> None:
        if self.isolate.code_range is not None:
            self.clock.saw_mapped(self._host.mappings, self.isolate.code_range, first_code_time)


def _is_unmapped(page: int, ranges: list[tuple[int, int]]) -> bool:
    """`ranges` are starts and ends, in order."""
    before = bisect_left(ranges, (page + PAGE_BYTES, 0))
    return before == 0 or ranges[before - 1][1] <= page
