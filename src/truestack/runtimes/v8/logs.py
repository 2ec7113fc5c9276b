"""Reads the logs of a process's isolates: in our agent's journal, or in files of their own."""

import os
import re
import time
from collections.abc import Callable
from functools import partial
from typing import BinaryIO

from truestack.errors import FormatError
from truestack.model.events import Mapped
from truestack.runtimes.clock_shift import take_clock_shift
from truestack.runtimes.holes import free_range
from truestack.runtimes.target import Host, new_chunks
from truestack.runtimes.v8 import flags, journal
from truestack.runtimes.v8.clock import CODE_RANGE_BYTES
from truestack.runtimes.v8.followed_log import FollowedLog
from truestack.runtimes.v8.isolate import Isolate
from truestack.runtimes.v8.paired_dump import PairedDump

HEAD = b"v8-version,"
_PID_IN_NAME = re.compile(r"isolate-0x[0-9a-f]+-(\d+)-")
_FEW_FILES = 8
_FREED_AT_ONCE = 1 << 20


class Logs:
    def __init__(
        self, host: Host, new_isolate: Callable[[], Isolate], dump: PairedDump, flags_set: set[str]
    ) -> None:
        """`flags_set` receives those of our flags that V8 took."""
        # Oldest first, since a worker may reuse all the addresses of an earlier one.
        self.followed: list[FollowedLog] = []
        self.flags_lacking: list[str] = []
        self.has_journal = self.journal_is_lost = self.journal_is_damaged = False
        # Where the process's files may lie, and the pids in their names.
        self.folder: str | None = None
        self.pids = {host.target.pid}
        self._host, self._new_isolate, self._flags_set = host, new_isolate, flags_set
        self._dump = dump
        self._journal: BinaryIO | None = None
        self._journal_reader = journal.JournalReader()
        # None if the journal is not ours to free.
        self._freed_until: int | None = None
        self._in_journal: dict[int, FollowedLog] = {}
        self._in_files: dict[BinaryIO, FollowedLog] = {}
        self._files_worth_a_look = _FEW_FILES
        self._has_found_a_file = False

    def open_journal(self, marker: Mapped) -> None:
        if not self.has_journal:
            take_clock_shift(self._host, marker)
            self._journal = self._host.target.open_mapped(marker)
            self.has_journal, self.journal_is_lost = True, self._journal is None
            self._freed_until = 0 if self._host.target.is_disposable(marker.path) else None

    def read(self, final: bool) -> None:
        """Reads each to its end."""
        began_at = time.monotonic_ns()
        self._read_journal()
        if flags.LOG_TO_JOURNAL not in self._flags_set:
            self._read_files(final)
        for log in self.followed if self._host.target.live else ():
            log.was_read(began_at)

    def close(self) -> None:
        for file in filter(None, (self._journal, *self._in_files)):
            file.close()
        self.followed, self._in_journal, self._in_files = [], {}, {}

    def _follow(self, opened: int | None) -> FollowedLog:
        self.followed.append(FollowedLog(self._host, self._new_isolate(), self._dump, opened))
        return self.followed[-1]

    def _read_journal(self) -> None:
        if self._journal is None or self.journal_is_damaged:
            return
        try:
            for chunk in new_chunks(self._journal):
                for entry in self._journal_reader.feed(chunk):
                    self._take(entry)
                self._dump.keep_up()
                self._free_journal(self._journal)
        except FormatError:
            self.journal_is_damaged = True

    def _free_journal(self, file: BinaryIO) -> None:
        end = file.tell() // _FREED_AT_ONCE * _FREED_AT_ONCE
        if self._freed_until is not None and end > self._freed_until:
            free_range(file, self._freed_until, end)
            self._freed_until = end

    def _take(self, entry: journal.Entry) -> None:
        match entry:
            case journal.Text(number, text) if log := self._in_journal.get(number):
                log.feed(text)
            case journal.LogOpened(number, opened):
                self._in_journal[number] = self._follow(opened + self._host.clock_offset)
            case journal.LogClosed(number) if number in self._in_journal:
                self._in_journal.pop(number).has_ended = True
            case journal.ScriptsForgotten(number) if log := self._in_journal.get(number):
                log.isolate.forget_scripts()
            case journal.Flag(flag, is_set):
                (self._flags_set.add if is_set else self.flags_lacking.append)(flag)
            case _:
                raise FormatError("a frame is of a log that is not open")

    def _read_files(self, final: bool) -> None:
        target = self._host.target
        # A live process's logs are among its open files, unless it has ended before we looked.
        is_missed = final and not (self.has_journal or self._has_found_a_file)
        folder = self.folder if is_missed or not target.live else None
        new = target.new_files(HEAD, folder, partial(_belongs, self._host, self.pids))
        self._has_found_a_file |= bool(new)
        for file in sorted(new, key=lambda each: os.fstat(each.fileno()).st_mtime_ns):
            self._in_files[file] = self._follow(None)
        ended = self._ended_files()
        for file, log in self._in_files.items():
            for chunk in new_chunks(file):
                log.feed(chunk)
                self._dump.keep_up()
            if final and not target.live:
                log.finish()
        for file in ended:
            self._in_files.pop(file).has_ended = True
            file.close()

    def _ended_files(self) -> list[BinaryIO]:
        """Those of workers that are gone: a test runner may start one for each of its files."""
        if len(self._in_files) < self._files_worth_a_look:
            return []
        still_open = self._host.target.held_open(list(self._in_files))
        self._files_worth_a_look = 2 * len(still_open) + _FEW_FILES
        return [file for file in self._in_files if file not in still_open]


def _belongs(host: Host, pids: set[int], name: str, file: BinaryIO) -> bool:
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
