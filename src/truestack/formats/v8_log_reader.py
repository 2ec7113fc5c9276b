"""Reads V8's log, from V8 6 on."""

import re
from collections import Counter
from collections.abc import Callable
from functools import lru_cache

from truestack.errors import FormatError
from truestack.formats.v8_log import (
    FUNCTION_TAGS,
    CodeCreation,
    CodeDelete,
    CodeDeopt,
    CodeMove,
    CodeRange,
    CodeSourceInfo,
    EmbeddedBuiltins,
    FunctionMove,
    ProfilerStart,
    Record,
    ScriptSource,
    SharedLibrary,
    Tick,
    Version,
    unescape,
    unescape_bytes,
    unquote,
)

LONGEST_LINE = 1 << 30
_LONGEST_NAME = 1 << 16
_CACHED_STACKS = 1 << 12
_IGNORED = re.compile(
    rb"map(?:-[a-z]+)?|[A-Za-z]*IC|delete|heap-[a-z-]+|v8-platform|function|timer-event[a-z-]*"
    rb"|current-time|script|script-details|code-disable-optimization|api|code-disassemble"
    rb"|code-dependency-change|compilation-cache|feedback-vector|suspect-read|scavenge|markcompact"
    rb"|shared-library-end|snapshot-code-name|active-runtime-timer"
    rb"|function-(?:creation|move|delete)"
)
_MOST_LINE_TYPES = 200
# Before this version builtins were on the heap, among other code, and could move.
_EMBEDS_BUILTINS = (7, 0)
_BUILTIN_LINE = re.compile(
    rb"code-creation,(?:Builtin|(BytecodeHandler)),(\d{1,3}),(\d{1,12}),(0x[0-9a-f]{1,14}),"
    rb"(\d{1,7}),([\w.]+)"
)
_FUNCTION_END = re.compile(rb",(0x[0-9a-f]+),([^,]{0,8})(,[^\n]*)?\Z")


def _fields(line: bytes) -> list[bytes]:
    if b'"' not in line or b',"' not in line:
        return line.split(b",")
    return re.findall(rb'(?:^|,)("(?:[^"]|"")*"(?=,|\Z)|[^,]*)', line)


def _address(field: bytes) -> int:
    address = int(field, 16)
    if not 0 <= address < 1 << 64:
        raise ValueError(field)
    return address


def _time(field: bytes) -> int:
    microseconds = int(field)
    if not -1 <= microseconds < 1 << 50:
        raise ValueError(field)
    return microseconds


def _callers(stack: bytes, pc: int) -> tuple[int, ...]:
    addresses = [pc]
    for field in stack.split(b","):
        if field[:1] in b"+-":
            addresses.append(addresses[-1] + int(field, 16))
        elif field != b"overflow":
            addresses.append(_address(field))
    return tuple(addresses[1:])


def _offset(field: bytes) -> int:
    offset = int(field)
    if not -1 <= offset < 1 << 31:
        raise ValueError(field)
    return offset


def _ignore(rest: bytes) -> None:
    return None


def _embedded(lines: list[re.Match[bytes]]) -> EmbeddedBuiltins:
    rows = [(int(line[4], 16), int(line[5]), line[6], bool(line[1])) for line in lines]
    return EmbeddedBuiltins(lines[0][2], int(lines[-1][3]), rows)


class V8LogReader:
    """Reads a log in pieces, also while it grows."""

    def __init__(self) -> None:
        # What was passed over, such as "unknown line type foo", and how often.
        self.oddities: Counter[str] = Counter()
        self.cut_short = False
        self._unended: list[bytes] = []
        self._unended_size = 0
        # A function's name may hold newlines, so its line may go on in the next.
        self._open_creation: bytes | None = None
        # Until any other code is logged.
        self.lists_builtins = False
        self._callers = lru_cache(_CACHED_STACKS)(_callers)
        self._parsers: dict[bytes, Callable[[bytes], Record | None]] = {
            b"code-creation": self._creation,
            b"code-source-info": self._source_info,
            b"script-source": self._script_source,
            b"code-deopt": self._deopt,
            b"code-move": lambda rest: CodeMove(*map(_address, self._exactly(2, rest))),
            b"sfi-move": lambda rest: FunctionMove(*map(_address, self._exactly(2, rest))),
            b"code-delete": lambda rest: CodeDelete(_address(rest.split(b",")[0])),
            b"tick": self._tick,
            b"v8-version": self._version,
            b"new": self._new,
            b"shared-library": self._shared_library,
            b"profiler": self._profiler,
        }

    @property
    def is_inside_name(self) -> bool:
        """Whether the next line may be the rest of the last one."""
        return self._open_creation is not None

    def parse(self, line: bytes) -> Record | None:
        """One line that is known to be whole, without its newline."""
        line_type, _, rest = line.partition(b",")
        return self._parsers[line_type](rest)

    def feed(self, chunk: bytes) -> list[Record]:
        if b"\n" not in chunk:
            self._unended.append(chunk)
            self._unended_size += len(chunk)
            if self._unended_size > LONGEST_LINE:
                raise FormatError("a line of the V8 log is longer than 1 GiB, which is the limit")
            return []
        first, *lines, rest = chunk.split(b"\n")
        lines.insert(0, b"".join([*self._unended, first]))
        self._unended, self._unended_size = [rest], len(rest)
        records: list[Record] = []
        builtins: list[re.Match[bytes]] = []
        for line in lines:
            if self.lists_builtins and (builtin := _BUILTIN_LINE.fullmatch(line)):
                builtins.append(builtin)
                continue
            if builtins:
                records.append(_embedded(builtins))
                builtins = []
            self._take(line, records)
        return [*records, _embedded(builtins)] if builtins else records

    def finish(self) -> list[Record]:
        """What a last line without a newline holds, if it is whole as far as can be told."""
        unread = self.oddities.copy()
        records = self.feed(b"\n")
        self._close_creation(records)
        # A tick that lost its end still parses, so only a newline proves it whole.
        whole: list[Record] = [record for record in records if not isinstance(record, Tick)]
        self.cut_short, self.oddities = self.oddities != unread or whole != records, unread
        return whole

    def _take(self, line: bytes, records: list[Record]) -> None:
        line_type, _, rest = line.partition(b",")
        parser = self._parsers.get(line_type)
        if parser is None and _IGNORED.fullmatch(line_type):
            if len(self._parsers) < _MOST_LINE_TYPES:
                self._parsers[line_type] = _ignore
            parser = _ignore
        if self._open_creation is not None:
            if parser is None and len(self._open_creation) < _LONGEST_NAME:
                line_type, rest = b"code-creation", self._open_creation + b"\n" + line
                parser, self._open_creation = self._creation, None
            else:
                self._close_creation(records)
        if parser is None and not line:
            return
        if parser is None:
            known = re.fullmatch(rb"[\w-]{1,40}", line_type) and len(self.oddities) < 20
            self.oddities[f"line of type {line_type.decode()}" if known else "other line"] += 1
            return
        try:
            if (record := parser(rest)) is not None:
                records.append(record)
        except (ValueError, IndexError, TypeError):
            self.oddities[f"malformed {line_type.decode()} line"] += 1

    def _close_creation(self, records: list[Record]) -> None:
        if self._open_creation is not None:
            rest, self._open_creation = self._open_creation, None
            if record := self._creation(rest, may_go_on=False):
                records.append(record)

    def _exactly(self, count: int, rest: bytes) -> list[bytes]:
        fields = _fields(rest)
        if len(fields) > count:
            self.oddities["extra column"] += 1
        return fields[:count]

    def _version(self, rest: bytes) -> Version:
        version = Version(*map(int, rest.split(b",")[:2]))
        self.lists_builtins = version >= _EMBEDS_BUILTINS
        return version

    def _new(self, rest: bytes) -> CodeRange | None:
        what, address = rest.split(b",")[:2]
        return CodeRange(_address(address)) if what == b"CodeRange" else None

    def _creation(self, rest: bytes, may_go_on: bool = True) -> CodeCreation | None:
        self.lists_builtins = False
        tag, kind, third, others = rest.split(b",", 3)
        if third.startswith(b"0x"):
            time, start, (size, name) = None, third, others.split(b",", 1)
        else:
            time, (start, size, name) = _time(third), others.split(b",", 2)
        place = time, _address(start), int(size)
        if tag not in FUNCTION_TAGS:
            return CodeCreation(tag, kind, *place, unquote(name), None, b"")
        if ending := _FUNCTION_END.search(name):
            if ending[3]:
                self.oddities["extra column"] += 1
            name = unquote(name[: ending.start()])
            return CodeCreation(tag, kind, *place, name, int(ending[1], 16), ending[2])
        if may_go_on and not name.endswith(b'"'):
            self._open_creation = rest
            return None
        return CodeCreation(tag, kind, *place, unquote(name), None, b"")

    def _source_info(self, rest: bytes) -> CodeSourceInfo:
        start, script, first, last, *tables = self._exactly(7, rest)
        return CodeSourceInfo(_address(start), int(script), _offset(first), _offset(last), *tables)

    def _script_source(self, rest: bytes) -> ScriptSource:
        script, name, text = rest.split(b",", 2)
        return ScriptSource(int(script), unquote(name), text)

    def _deopt(self, rest: bytes) -> CodeDeopt:
        time, _, start, inlining_id, offset, *words = self._exactly(8, rest)
        kind, stack, reason = map(unescape_bytes, words)
        return CodeDeopt(
            _time(time), _address(start), int(inlining_id), int(offset), kind, stack, reason
        )

    def _tick(self, rest: bytes) -> Tick:
        pc, time, external, top, vm_state, *others = rest.split(b",", 5)
        start, stack = _address(pc), others[0] if others else b""
        # Only old logs give addresses relative to the one before.
        is_relative = b"+" in stack or b"-" in stack
        return Tick(
            start,
            _time(time),
            external == b"1",
            _address(top),
            int(vm_state),
            self._callers(stack, start if is_relative else 0) if others else (),
            b"overflow" in stack,
        )

    def _shared_library(self, rest: bytes) -> SharedLibrary:
        path, start, end = _fields(rest)[:3]
        return SharedLibrary(unescape(unquote(path)), _address(start), _address(end))

    def _profiler(self, rest: bytes) -> ProfilerStart | None:
        action, *details = _fields(rest)
        if unquote(action) != b"begin":
            return None
        # Old versions give the interval in milliseconds, and it was always 1.
        interval = int(details[0])
        return ProfilerStart(1000 if interval == 1 else interval)
