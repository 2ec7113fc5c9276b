"""Follows the log of one isolate as it grows."""

import time
from collections.abc import Iterable, Iterator

from truestack.formats import v8_log
from truestack.model.code import CodeEvent, CodeLoaded, CodeMoved
from truestack.runtimes.target import Host
from truestack.runtimes.v8.builtins import Builtin, BuiltinBlock
from truestack.runtimes.v8.clock import LogClock
from truestack.runtimes.v8.isolate import Isolate


class FollowedLog:
    def __init__(self, host: Host, isolate: Isolate, opened: int | None) -> None:
        self.isolate = isolate
        self.clock = LogClock(host.started, opened)
        self.has_ended = False
        self._host = host
        self._unsent: list[CodeEvent] = []
        self._read_at = self._sent_at = 0
        self._has_generated_code = False

    def take(self, records: Iterable[v8_log.Record]) -> Iterator[CodeLoaded]:
        """Yields the machine code among the news, timed by the log."""
        for record in records:
            if (event := self.isolate.apply(record)) is not None:
                self._unsent.append(event)
                if isinstance(event, CodeLoaded):
                    self._watch_for_first_code(event)
                    yield event

    def was_read(self, began_at: int) -> None:
        """For a live log, which has been read to its end since `began_at`."""
        self._read_at = began_at
        if self.isolate.time:
            self.clock.saw_by(time.monotonic_ns(), self.isolate.time)

    def events(self) -> list[CodeEvent]:
        """What has been read since the last call, on the samples' clock."""
        if not self._unsent:
            self._sent_at = self._read_at
            return []
        if not self._has_generated_code:
            self._date_by_mappings(self.isolate.time)
        began, earliest = self.clock.began_at_the_earliest, 0
        events: list[CodeEvent] = []
        for event in self._unsent:
            # A move came after the read that did not find it, and the order of lines must hold.
            floor = self._sent_at if type(event) is CodeMoved else 0
            earliest = max(earliest, began + event.time, floor)
            events.append(event._replace(time=earliest))
        self._unsent, self._sent_at = [], self._read_at
        return events

    def _watch_for_first_code(self, event: CodeLoaded) -> None:
        if not self._has_generated_code and not isinstance(event.code, (Builtin, BuiltinBlock)):
            self._has_generated_code = True
            self._date_by_mappings(event.time)

    def _date_by_mappings(self, first_code_time: int) -> None:
        if self.isolate.code_range is not None:
            self.clock.saw_mapped(self._host.mappings, self.isolate.code_range, first_code_time)
