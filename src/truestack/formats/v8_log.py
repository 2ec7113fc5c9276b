"""The records of V8's log. Large or rarely needed fields stay escaped until someone asks."""

import codecs
import re
from typing import NamedTuple


class Version(NamedTuple):
    major: int
    minor: int


class CodeRange(NamedTuple):
    start: int


class CodeCreation(NamedTuple):
    tag: bytes
    kind: bytes
    # Microseconds since the logger started; the oldest layout has none.
    time: int | None
    start: int
    size: int
    name: bytes
    # The address of the SharedFunctionInfo, for code that belongs to a function.
    function: int | None
    tier_mark: bytes


class EmbeddedBuiltins(NamedTuple):
    """The code-creation lines with which a log begins. Their code is in the binary, and stays."""

    # Of the first line, and the time of the last.
    kind: bytes
    time: int
    # Start, size, name, and whether it is a bytecode handler.
    rows: list[tuple[int, int, bytes, bool]]


class CodeSourceInfo(NamedTuple):
    start: int
    script: int
    function_start: int
    function_end: int
    positions: bytes
    inlinings: bytes
    functions: bytes


class ScriptSource(NamedTuple):
    script: int
    name: bytes
    text: bytes


class CodeDeopt(NamedTuple):
    time: int
    start: int
    inlining_id: int
    offset: int
    kind: str
    stack: str
    reason: str


class CodeMove(NamedTuple):
    start: int
    destination: int


class FunctionMove(NamedTuple):
    start: int
    destination: int


class CodeDelete(NamedTuple):
    start: int


class SharedLibrary(NamedTuple):
    path: str
    start: int
    end: int


class ProfilerStart(NamedTuple):
    interval_us: int


class Tick(NamedTuple):
    pc: int
    time: int
    in_external_callback: bool
    # The callback's address, or else the word on top of the stack.
    top: int
    vm_state: int
    # Innermost first.
    callers: tuple[int, ...]
    # The sampler dropped ticks before this one.
    overflowed: bool


Record = (
    Version
    | CodeRange
    | CodeCreation
    | EmbeddedBuiltins
    | CodeSourceInfo
    | ScriptSource
    | CodeDeopt
    | CodeMove
    | FunctionMove
    | CodeDelete
    | SharedLibrary
    | ProfilerStart
    | Tick
)

FUNCTION_TAGS = frozenset(
    [b"JS", b"Eval", b"Script", b"Function", b"LazyCompile", b"InterpretedFunction"]
)
_SURROGATE = re.compile("[\ud800-\udfff]")
_STRAY_BACKSLASH = re.compile(rb"\\(\\|n|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4})?")


def code_units(field: bytes) -> str:
    """An escaped field with one character for each UTF-16 unit, so that V8's offsets index it."""
    return codecs.decode(field, "unicode_escape", "replace")


def join_surrogates(units: str) -> str:
    if units.isascii() or not _SURROGATE.search(units):
        return units
    return units.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def unescape(field: bytes) -> str:
    """A short escaped field. Old logs leave backslashes and UTF-8 as they are."""
    text = _STRAY_BACKSLASH.sub(_keep_backslash, field).decode(errors="replace")
    return join_surrogates(code_units(text.encode("ascii", "backslashreplace")))


def _keep_backslash(escape: re.Match[bytes]) -> bytes:
    return escape[0] if escape[1] else b"\\\\"


def unescape_bytes(field: bytes) -> str:
    """A field that escapes the bytes of UTF-8, not UTF-16 units."""
    units = code_units(_STRAY_BACKSLASH.sub(_keep_backslash, unquote(field)))
    return units.encode("latin-1", "replace").decode(errors="replace")


def unquote(field: bytes) -> bytes:
    if len(field) > 1 and field[0] == field[-1] == ord('"'):
        return field[1:-1].replace(b'""', b'"')
    return field
