"""Reads the file in which agents/native/v8_log.c gathers the logs of a process's isolates."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from truestack.errors import FormatError

NAME = ":truestack-v8-journal"

_HEADER = struct.Struct("<II")
_LARGEST_FRAME = 1 << 16
_FOR_RECORDER = 0


class Text(NamedTuple):
    log: int
    text: bytes


class LogOpened(NamedTuple):
    log: int
    # By the process's CLOCK_MONOTONIC.
    time: int


class LogClosed(NamedTuple):
    log: int


class Flag(NamedTuple):
    flag: str
    # Otherwise this V8 lacks it.
    is_set: bool


Entry = Text | LogOpened | LogClosed | Flag


class JournalReader:
    """Takes the file in pieces, as it grows. Neighbouring frames of one log come as one `Text`."""

    def __init__(self) -> None:
        self._unread = b""

    def feed(self, chunk: bytes) -> Iterator[Entry]:
        data, at = self._unread + chunk, 0
        run: list[bytes] = []
        run_log = _FOR_RECORDER
        while at + _HEADER.size <= len(data):
            size, log = _HEADER.unpack_from(data, at)
            is_sound, end = 0 < size <= _LARGEST_FRAME, at + _HEADER.size + size
            if run and (log != run_log or not is_sound):
                yield Text(run_log, b"".join(run))
                run = []
            if not is_sound:
                raise FormatError("a frame has an impossible size")
            if end > len(data):
                break
            if log == _FOR_RECORDER:
                yield _note(data[at + _HEADER.size : end].decode(errors="replace"))
            else:
                run.append(data[at + _HEADER.size : end])
            at, run_log = end, log
        self._unread = data[at:]
        if run:
            yield Text(run_log, b"".join(run))


def _note(line: str) -> Entry:
    match line.split(" "):
        case ["set" | "lacks" as word, flag]:
            return Flag(flag, word == "set")
        case ["opened" | "closed" as word, log, time] if log.isdecimal() and time.isdecimal():
            if len(log + time) < 30:
                return LogOpened(int(log), int(time)) if word == "opened" else LogClosed(int(log))
    raise FormatError("a frame has an unknown note")
