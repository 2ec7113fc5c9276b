"""Reads a jitdump that may grow, be cut or be damaged."""

import re

from truestack.errors import FormatError
from truestack.formats.jitdump import (
    CLOSE,
    DEBUG_INFO,
    DEBUG_INFO_HEAD,
    FILE_HEADER,
    LINE_ROW,
    LOAD,
    LOAD_HEAD,
    MAGIC,
    MAX_NAME,
    MAX_PATH,
    MAX_RECORD,
    MOVE,
    MOVE_HEAD,
    PREFIX,
    UNWINDING_HEAD,
    UNWINDING_INFO,
    Close,
    Damage,
    DebugInfo,
    Header,
    Load,
    Move,
    Record,
    Unknown,
    Unwinding,
)

_HEADS = (LOAD_HEAD, MOVE_HEAD, DEBUG_INFO_HEAD, PREFIX, UNWINDING_HEAD)
_MAX_PADDING = 4096
_MAX_UNKNOWN_ID = 2**16
# How far the reader looks ahead to confirm a doubtful record, and back for a repeated one.
_LOOK_AHEAD = 2**20
_LOOK_BACK = 2**16
# Junk seldom holds a time this close to the last record's (a minute).
_NEAR_NS = 2**36
_POSSIBLE_START = re.compile(rb"[\0-\4](?=\0\0\0(?!\0\0\0\0)...[\0-\x40])", re.DOTALL)


class _Incomplete(Exception):
    """Nothing can be decided until the buffer reaches `end`."""

    def __init__(self, end: int) -> None:
        self.end = end


class JitdumpReader:
    """Takes a dump in pieces of any size and gives each whole record once.

    `header` is None until it has been read. What gives no record is listed in `damage`.
    With `only_loads`, records of lines and of unwinding may be passed over, and loads may lack
    their code and padding, which is several times faster.
    """

    def __init__(self, *, only_loads: bool = False) -> None:
        self._passed_over = (DEBUG_INFO, UNWINDING_INFO) if only_loads else ()
        self.header: Header | None = None
        self.damage: list[Damage] = []
        self._buffer = b""
        self._unread: list[bytes] = []
        self._finished = False
        # These count from the start of the file.
        self._buffer_start = 0
        self._position = 0
        self._received = 0
        self._wanted = 0
        self._last_offset = 0
        self._junk_start: int | None = None
        self._last_time = 0

    def feed(self, chunk: bytes) -> list[Record]:
        self._unread.append(chunk)
        self._received += len(chunk)
        return self._read() if self._received >= self._wanted else []

    def finish(self) -> list[Record]:
        """Call at the end of the file. Gives the records that waited on what follows them."""
        self._finished = True
        records = self._read()
        if self.header is None and not self.damage:
            self.damage.append(Damage(0, self._received, "cut"))
        return records

    def _read(self) -> list[Record]:
        done = max(0, self._position - self._buffer_start - _LOOK_BACK)
        kept = [self._buffer[done:]] if self._buffer else []
        self._buffer = b"".join(kept + self._unread)
        self._buffer_start += done
        self._unread.clear()
        records: list[Record] = []
        try:
            if self.header is None:
                self._read_header()
            while self._position < self._received or self._junk_start is not None:
                if self._junk_start is not None:
                    self._skip_junk(self._junk_start, records)
                elif not (self._passed_over and self._read_sound_loads(records)):
                    self._read_record(records)
        except _Incomplete as incomplete:
            self._wanted = self._buffer_start + incomplete.end
        return records

    def _read_header(self) -> None:
        if self._buffer.startswith(MAGIC[::-1]):
            raise FormatError("this jitdump is big-endian; only x86-64 and AArch64 are supported")
        if not MAGIC.startswith(self._buffer[: len(MAGIC)]):
            raise FormatError("this is not a jitdump: it does not start with the magic number")
        if len(self._buffer) < FILE_HEADER.size:
            raise _Incomplete(FILE_HEADER.size)
        self.header = Header(*FILE_HEADER.unpack_from(self._buffer)[1:])
        sane = FILE_HEADER.size <= self.header.size <= _MAX_PADDING
        self._position = self.header.size if sane else FILE_HEADER.size
        self._last_offset = self._position

    def _read_sound_loads(self, records: list[Record]) -> bool:
        """False if the next record is anything else, or may repeat an earlier one."""
        # `emit` uses the rest of this module, in Pythons that can load no compiled one.
        from truestack.formats.jitdump_scan import scan_loads

        if self._follows_damage(self._position):
            return False
        start = self._buffer_start
        last, end, self._last_time = scan_loads(
            self._buffer, self._position - start, self._last_time, start, records
        )
        if last == end:
            return False
        self._last_offset, self._position = start + last, start + end
        return True

    def _read_record(self, records: list[Record]) -> None:
        at = self._position - self._buffer_start
        fields = self._head(at)
        if fields and fields[0] in self._passed_over and self._has(at + fields[1]):
            self._last_offset = self._position
            self._position += fields[1]
            return
        record = self._parse(at, fields)
        if isinstance(record, Unknown) and not self._is_confirmed(record, at):
            record = None
        if record is None:
            # If the last record lost bytes, the next whole one starts inside what it claimed.
            self._junk_start = self._position
            self._position = max(self._last_offset + 1, self._position - _LOOK_BACK)
            return
        if self._is_repeat(record, at):
            self._note_repeat(record)
        else:
            records.append(record)
            self._last_time = record.time
        self._last_offset = self._position
        self._position += record.length

    def _has(self, end: int) -> bool:
        if end > len(self._buffer) and not self._finished:
            raise _Incomplete(end)
        return end <= len(self._buffer)

    def _head(self, at: int) -> tuple[int, ...] | None:
        """The fixed fields of the record at `at`, if they agree with its length."""
        if not self._has(at + PREFIX.size):
            return None
        kind, length, time = fields = PREFIX.unpack_from(self._buffer, at)
        if kind >= len(_HEADS):
            most = _LOOK_AHEAD if _are_alike(time, self._last_time) else _MAX_PADDING
            return fields if kind < _MAX_UNKNOWN_ID and PREFIX.size <= length <= most else None
        head = _HEADS[kind]
        if not head.size <= length <= MAX_RECORD or not self._has(at + head.size):
            return None
        fields = head.unpack_from(self._buffer, at)
        least, spare = 0, _MAX_PADDING
        if kind == LOAD:
            least, spare = fields[7] + 1, MAX_NAME
        elif kind == DEBUG_INFO:
            least, spare = fields[4] * (LINE_ROW.size + 1), fields[4] * MAX_PATH + _MAX_PADDING
        elif kind == UNWINDING_INFO:
            least = fields[3]
        return fields if 0 <= length - head.size - least <= spare else None

    def _parse(self, at: int, fields: tuple[int, ...] | None) -> Record | None:
        if fields is None or not self._has(end := at + fields[1]):
            return None
        buffer, kind, offset = self._buffer, fields[0], self._buffer_start + at
        if kind == LOAD:
            _, length, time, pid, tid, vma, address, size, index = fields
            nul = buffer.find(0, at + LOAD_HEAD.size, end - size)
            if nul < 0:
                return None
            name = buffer[at + LOAD_HEAD.size : nul].decode(errors="replace")
            code, padding = buffer[end - size : end], buffer[nul + 1 : end - size]
            return Load(
                offset, length, time, pid, tid, vma, address, size, index, name, code, padding
            )
        if kind == UNWINDING_INFO:
            _, length, time, size, header_size, mapped_size = fields
            data = buffer[at + UNWINDING_HEAD.size : at + UNWINDING_HEAD.size + size]
            return Unwinding(offset, length, time, header_size, mapped_size, data)
        if kind == DEBUG_INFO:
            _, length, time, address, count = fields
            data = buffer[at + DEBUG_INFO_HEAD.size : end]
            return DebugInfo(offset, length, time, address, count, data)
        if kind == MOVE:
            return Move(offset, *fields[1:])
        if kind == CLOSE:
            return Close(offset, *fields[1:])
        return Unknown(offset, fields[1], fields[2], kind)

    def _is_confirmed(self, record: Record, at: int) -> bool:
        """Whether a doubtful record fits in with the one before it or the one after it."""
        end = at + record.length
        if abs(record.time - self._last_time) < min(record.time, _NEAR_NS):
            return True
        neighbour_time = self._last_time
        if self._has(end + 1):
            following = self._head(end)
            if following is None or following[0] >= len(_HEADS):
                return False
            neighbour_time = following[2]
        # Some producers write no times at all.
        timeless = record.time == neighbour_time == self._last_time
        return isinstance(record, Unknown) or timeless or _are_alike(record.time, neighbour_time)

    def _skip_junk(self, junk_start: int, records: list[Record]) -> None:
        for match in _POSSIBLE_START.finditer(self._buffer, self._position - self._buffer_start):
            at = match.start()
            self._position = self._buffer_start + at
            if self._position != junk_start and self._can_resume_at(at):
                break
        else:
            # The pattern needs eight bytes, so the last seven must be looked at again.
            self._position = max(self._position, self._received - 7)
            self._has(len(self._buffer) + 1)
            self._position = self._received
        if self._position < junk_start:
            junk_start = self._last_offset
            if records and records[-1].offset == junk_start:
                records.pop()
        cut = self._position == self._received and self._is_cut(junk_start - self._buffer_start)
        self.damage.append(
            Damage(junk_start, self._position - junk_start, "cut" if cut else "junk")
        )
        self._junk_start = None

    def _can_resume_at(self, at: int) -> bool:
        fields = self._head(at)
        if fields is None or (
            fields[1] > _LOOK_AHEAD and not _are_alike(fields[2], self._last_time)
        ):
            return False
        record = self._parse(at, fields)
        return record is not None and self._is_confirmed(record, at)

    def _is_cut(self, at: int) -> bool:
        """Whether the junk that ends the file is the beginning of a record."""
        if at < 0:
            return False
        return len(self._buffer) - at < MOVE_HEAD.size or self._head(at) is not None

    def _follows_damage(self, offset: int) -> bool:
        return bool(self.damage) and self.damage[-1].offset + self.damage[-1].length == offset

    def _is_repeat(self, record: Record, at: int) -> bool:
        follows_damage = self._follows_damage(record.offset)
        if not record.time or (record.time >= self._last_time and not follows_damage):
            return False
        written = self._buffer[at : at + record.length]
        return self._buffer.rfind(written, max(0, at - _LOOK_BACK), at) >= 0

    def _note_repeat(self, record: Record) -> None:
        start = record.offset
        if self._follows_damage(start):
            start = self.damage.pop().offset
        self.damage.append(Damage(start, record.offset + record.length - start, "repeat"))


def _are_alike(time: int, other: int) -> bool:
    return abs(time - other) < min(time, other)
