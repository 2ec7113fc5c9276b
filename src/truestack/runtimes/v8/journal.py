"""Reads the file in which agents/native/v8_log.c gathers the logs of a process's isolates."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from truestack.errors import FormatError
from truestack.formats.v8_scan import take_frames

NAME = ":truestack-v8-journal"
# In characters, as in v8_log.c.
LARGE_SCRIPT = 1 << 20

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


class ScriptsForgotten(NamedTuple):
    """The log will repeat the text of any script of under `LARGE_SCRIPT` before it is used."""

    log: int


class Flag(NamedTuple):
    flag: str
    # Otherwise this V8 lacks it.
    is_set: bool


Entry = Text | LogOpened | LogClosed | ScriptsForgotten | Flag


class JournalReader:
    """Takes the file in pieces, as it grows. Neighbouring frames of one log come as one `Text`."""

    def __init__(self) -> None:
        self._unread = b""

    def feed(self, chunk: bytes) -> Iterator[Entry]:
        data, at = self._unread + chunk, 0
        run: list[bytes] = []
        run_log = _FOR_RECORDER
        while at + _HEADER.size <= len(data):
            if run:
                at = take_frames(data, at, run_log, _LARGEST_FRAME, run)
                if at + _HEADER.size > len(data):
                    break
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
        case [word, log, time] if log.isdecimal() and time.isdecimal() and len(log + time) < 30:
            if word == "opened":
                return LogOpened(int(log), int(time))
            if word in ("closed", "forgot"):
                return (LogClosed if word == "closed" else ScriptsForgotten)(int(log))
    raise FormatError("a frame has an unknown note")
