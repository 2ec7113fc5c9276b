"""Finds the logs of a process's isolates, and follows each as it grows."""

import os
import re
import time
from collections.abc import Iterator
from typing import BinaryIO

from truestack.formats import v8_log
from truestack.model.code import CodeEvent, CodeLoaded, CodeMoved
from truestack.runtimes.target import Host, new_chunks
from truestack.runtimes.v8.builtins import Builtin, BuiltinBlock
from truestack.runtimes.v8.clock import CODE_RANGE_BYTES, LogClock
from truestack.runtimes.v8.isolate import Isolate

HEAD = b"v8-version,"
_PID_IN_NAME = re.compile(r"isolate-0x[0-9a-f]+-(\d+)-")
_TIME_IN_NAME = re.compile(r"-(\d{13})-v8\.log")


class FollowedLog:
    def __init__(self, host: Host, file: BinaryIO, isolate: Isolate) -> None:
        self.file, self.isolate = file, isolate
        self.clock = LogClock(host.started, _opened_at(file) if host.target.live else None)
        self._host = host
        self._unsent: list[CodeEvent] = []
        self._read_at = self._sent_at = 0
        self._has_generated_code = False

    def read(self, final: bool) -> Iterator[CodeLoaded]:
        """Reads to the end, and yields the machine code among the news, timed by the log."""
        live = self._host.target.live
        self._read_at = time.monotonic_ns() if live else 0
        for record in self._records(final):
            if (event := self.isolate.apply(record)) is not None:
                self._unsent.append(event)
                if isinstance(event, CodeLoaded):
                    self._watch_for_first_code(event)
                    yield event
        if live and self.isolate.time:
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

    def _records(self, final: bool) -> Iterator[v8_log.Record]:
        for chunk in new_chunks(self.file):
            yield from self.isolate.reader.feed(chunk)
        if final and not self._host.target.live:
            yield from self.isolate.reader.finish()

    def _watch_for_first_code(self, event: CodeLoaded) -> None:
        if not self._has_generated_code and not isinstance(event.code, (Builtin, BuiltinBlock)):
            self._has_generated_code = True
            self._date_by_mappings(event.time)

    def _date_by_mappings(self, first_code_time: int) -> None:
        if self.isolate.code_range is not None:
            self.clock.saw_mapped(self._host.mappings, self.isolate.code_range, first_code_time)


def age(file: BinaryIO) -> tuple[int, int]:
    """Orders logs from old to new, since a worker may reuse all the addresses of an earlier one."""
    return _opened_at(file) or 0, os.fstat(file.fileno()).st_mtime_ns


def _opened_at(file: BinaryIO) -> int | None:
    """Our flags put the wall clock's milliseconds in the name."""
    named = _TIME_IN_NAME.search(os.readlink(f"/proc/self/fd/{file.fileno()}"))
    return int(named[1]) * 10**6 - time.time_ns() + time.monotonic_ns() if named else None


def belongs(host: Host, pids: set[int], name: str, file: BinaryIO) -> bool:
    """Whether a log that was found beside a recording is of this process. Pids repeat."""
    named = _PID_IN_NAME.search(name)
    if named and int(named[1]) not in pids:
        return False
    head = file.read(1 << 16)
    file.seek(0)
    if found := re.search(rb"\nnew,CodeRange,(0x[0-9a-f]+)", head):
        start = int(found[1], 16)
        return any(
            start - each.size < each.start < start + CODE_RANGE_BYTES for each in host.mappings
        )
    if found := re.search(rb"\ncode-creation,Builtin,\d+,\d+,(0x[0-9a-f]+)", head):
        return any(0 <= int(found[1], 16) - each.start < each.size for each in host.mappings)
    return named is not None
