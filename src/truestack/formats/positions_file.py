"""The side file that holds what a jitdump cannot: inlining, deopts and the end of code's life.

docs/positions-file.md defines the format, which is JSON Lines.
"""

import json
from typing import Any, NamedTuple

from truestack.errors import FormatError
from truestack.model.frames import Kind
from truestack.model.positions import Inlining, PositionTable, SourceFrame, SourcePosition

FORMAT = "truestack-positions"
VERSION = 1
SUFFIX = ".positions"

MAX_LINE_BYTES = 2**28
# Lines and columns are below this, so that one number can hold both.
PLACE_LIMIT = 2**31


class Script(NamedTuple):
    name: str
    text: str | None


class SourceFunction(NamedTuple):
    name: str
    script: Script | None
    # Where the function starts, counted from 1.
    line: int | None
    column: int | None
    kind: Kind
    internal: bool = False

    def locate(self, offset: int | None) -> tuple[int | None, int | None]:
        """The line and column that a position's offset stands for."""
        line, column = divmod(offset or 0, PLACE_LIMIT)
        return line or None, column or None


class CodePositions(NamedTuple):
    """Describes the jitdump's load with the same index."""

    code_index: int
    tier: str | None
    table: PositionTable[SourceFunction]
    # The same code was loaded before at another address, so this is no new compilation.
    moved: bool


class DeoptEvent(NamedTuple):
    time: int
    code_index: int
    # The function whose code was thrown away, and that code's tier.
    function: SourceFunction
    tier: str | None
    kind: str
    reason: str
    explanation: str | None
    # The check that failed, innermost first.
    stack: tuple[SourceFrame[SourceFunction], ...]


class CodeFreed(NamedTuple):
    time: int
    code_index: int
    address: int
    size: int


Record = CodePositions | DeoptEvent | CodeFreed


class Damage(NamedTuple):
    line: int
    cause: str


class PositionsReader:
    """Takes the file in pieces of any size. A line that cannot be used is listed in `damage`."""

    def __init__(self) -> None:
        self.damage: list[Damage] = []
        # What the JIT has to tell the user.
        self.warnings: list[str] = []
        self._partial = bytearray()
        self._line = 0
        self._scripts: dict[int, Script] = {}
        self._functions: dict[int, SourceFunction] = {}

    def feed(self, chunk: bytes) -> list[Record]:
        self._partial += chunk
        if b"\n" not in chunk:
            if len(self._partial) > MAX_LINE_BYTES:
                raise FormatError(f"a positions file has a line of over {MAX_LINE_BYTES} bytes")
            return []
        *lines, self._partial = self._partial.split(b"\n")
        return [record for line in lines if (record := self._read(line)) is not None]

    def finish(self) -> list[Record]:
        """Call at the end of the file, whose last line may lack its line feed or be cut."""
        if self._line == 0 and b"}" not in self._partial:
            if self._partial:
                self.damage.append(Damage(1, "the file ends inside its header"))
            return []
        return self.feed(b"\n")

    def _read(self, line: bytearray) -> Record | None:
        self._line += 1
        if self._line == 1:
            _check_header(line)
        elif line.strip():
            try:
                return self._record(json.loads(line.decode(errors="replace")))
            except KeyError as error:
                self.damage.append(Damage(self._line, f"the key or id {error} is missing"))
            except (ValueError, TypeError, RecursionError):
                self.damage.append(Damage(self._line, "the line is not a well-formed record"))
        return None

    def _record(self, fields: Any) -> Record | None:
        match fields["type"]:
            case "script":
                self._scripts[_integer(fields["id"])] = Script(
                    _text(fields["name"]), _optional_text(fields.get("text"))
                )
            case "function":
                self._functions[_integer(fields["id"])] = self._function(fields)
            case "code":
                return self._code(fields)
            case "deopt":
                return self._deopt(fields)
            case "warning":
                self.warnings.append(_text(fields["text"]))
            case "free":
                keys = ("time", "index", "address", "size")
                return CodeFreed(*(_integer(fields[key]) for key in keys))
        return None

    def _function(self, fields: Any) -> SourceFunction:
        script = fields.get("script")
        return SourceFunction(
            _text(fields["name"]),
            None if script is None else self._scripts[script],
            _counted(fields.get("line")) or None,
            _counted(fields.get("column")) or None,
            Kind(fields.get("kind") or Kind.JIT),
            bool(fields.get("internal")),
        )

    def _code(self, fields: Any) -> CodePositions:
        rows = fields.get("positions") or ()
        code_offsets = [_integer(row[0]) for row in rows if row]
        if code_offsets != sorted(code_offsets):
            raise ValueError
        table = PositionTable(
            self._functions[fields["function"]],
            code_offsets,
            [_position(*place) for _, *place in rows],
            [
                Inlining(self._known_function(function), _position(*call))
                for function, *call in fields.get("inlinings") or ()
            ],
        )
        tier = _optional_text(fields.get("tier"))
        return CodePositions(_integer(fields["index"]), tier, table, bool(fields.get("moved")))

    def _deopt(self, fields: Any) -> DeoptEvent:
        return DeoptEvent(
            _integer(fields["time"]),
            _integer(fields["index"]),
            self._functions[fields["function"]],
            _optional_text(fields.get("tier")),
            _text(fields["kind"]),
            _text(fields["reason"]),
            _optional_text(fields.get("explanation")),
            tuple(
                SourceFrame(self._known_function(function), _offset(line, column))
                for function, line, column in fields["stack"]
            ),
        )

    def _known_function(self, identifier: int) -> SourceFunction | None:
        if identifier not in self._functions:
            self.damage.append(Damage(self._line, f"no function has the id {identifier!r}"))
        return self._functions.get(identifier)


def _check_header(line: bytearray) -> None:
    try:
        header = json.loads(line.decode("utf-8-sig"))
    except (ValueError, RecursionError):
        header = None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise FormatError("this is not a positions file: its first line is not the header")
    if header.get("version") != VERSION:
        raise FormatError(
            f"this positions file has version {header.get('version')!r} and truestack reads"
            f" version {VERSION}; upgrade truestack"
        )


def _position(line: Any, column: Any, inlining_id: Any) -> SourcePosition:
    return SourcePosition(_offset(line, column), _integer(inlining_id))


def _offset(line: Any, column: Any) -> int:
    return _counted(line) * PLACE_LIMIT + _counted(column)


def _counted(value: Any) -> int:
    """A line or a column, with 0 for an unknown one."""
    number = 0 if value is None else _integer(value)
    if not 0 <= number < PLACE_LIMIT:
        raise ValueError
    return number


def _integer(value: Any) -> int:
    if type(value) is not int or not -(2**63) <= value < 2**64:
        raise TypeError
    return value


def _text(value: Any) -> str:
    # JSON can spell half of a surrogate pair, which no output could encode.
    return str.encode(value, errors="replace").decode()


def _optional_text(value: Any) -> str | None:
    return None if value is None else _text(value)
