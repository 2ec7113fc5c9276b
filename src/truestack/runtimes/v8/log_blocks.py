"""Cuts a log, as it grows, into blocks of whole lines."""

import re
from collections.abc import Iterator

from truestack.errors import FormatError
from truestack.formats.v8_log_reader import LONGEST_LINE
from truestack.runtimes.v8.log_store import Block, LogStore, LongScript

# One line that is needed keeps its whole block, and reading it unpacks all of that.
_BLOCK_BYTES = 1 << 16
_LONG_LINE_BYTES = 1 << 18
_SCRIPT_HEAD = re.compile(rb'script-source,(\d{1,15}),((?!")[^,]*),')


class LogCutter:
    def __init__(self, store: LogStore) -> None:
        self._store = store
        self._unended: list[bytes] = []
        self._unended_size = 0
        # The id and the text so far, while inside a long script.
        self._script: tuple[int, LongScript] | None = None

    def feed(self, chunk: bytes) -> Iterator[tuple[Block, bytes] | tuple[int, LongScript]]:
        """Yields blocks with their text, and long scripts with their id."""
        at = 0
        if self._unended_size:
            at = chunk.find(b"\n") + 1
            if not at:
                self._hold(chunk)
                return
            if self._script is not None:
                self._hold(chunk[: at - 1])
                yield self._script
            else:
                text = b"".join([*self._unended, chunk[:at]])
                yield self._store.add(text), text
            self._unended, self._unended_size, self._script = [], 0, None
        while end := chunk.rfind(b"\n", at, at + _BLOCK_BYTES) + 1 or chunk.find(b"\n", at) + 1:
            text, at = chunk[at:end], end
            yield self._store.add(text), text
        self._hold(chunk[at:])

    def rest(self) -> bytes:
        """The last line, which has no newline. Nothing follows a script that would need it."""
        rest, self._unended, self._unended_size, self._script = self._unended, [], 0, None
        return b"".join(rest)

    def _hold(self, piece: bytes) -> None:
        was_long = self._unended_size > _LONG_LINE_BYTES
        self._unended_size += len(piece)
        if self._unended_size > LONGEST_LINE:
            raise FormatError("a line of the V8 log is longer than 1 GiB, which is the limit")
        if self._script is not None:
            self._script[1].pieces.append(self._store.add(piece))
        elif piece:
            self._unended.append(piece)
            if self._unended_size > _LONG_LINE_BYTES and not was_long:
                start = b"".join(self._unended)
                if head := _SCRIPT_HEAD.match(start):
                    script = LongScript(head[2], [self._store.add(start[head.end() :])])
                    self._unended, self._script = [], (int(head[1]), script)
