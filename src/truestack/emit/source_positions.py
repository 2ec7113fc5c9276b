"""Where compiled code came from. Lines and columns count from 1, and None is unknown."""

from typing import NamedTuple

from truestack.emit.emit_error import EmitError
from truestack.formats.jitdump import MAX_NAME, MAX_PATH
from truestack.formats.positions_file import PLACE_LIMIT
from truestack.model.frames import Kind

MAX_INLINING_DEPTH = 1000

_KINDS = frozenset(Kind) - {Kind.KERNEL, Kind.MARKER}
# A character takes up to four bytes.
_MAX_NAME_CHARACTERS = MAX_NAME // 4 - 1


class Script(NamedTuple):
    """A source file. Give its text if a profiler could not read it from `name`."""

    name: str
    text: str | None = None


class Function(NamedTuple):
    name: str
    script: Script | None = None
    line: int | None = None
    column: int | None = None
    # How reports class it: jit, js, python, wasm, regexp, builtin or native.
    kind: str = "jit"
    # The JIT's own machinery, which reports fold into its caller.
    internal: bool = False


class Position(NamedTuple):
    """A place in a function. If that function was inlined, `inlined_at` is the call."""

    function: Function
    line: int | None = None
    column: int | None = None
    inlined_at: "Position | None" = None


def stack_of(position: Position) -> list[Position]:
    """Innermost first."""
    stack = [position]
    while (call := stack[-1].inlined_at) is not None:
        stack.append(call)
    return stack


def check_function(function: Function) -> None:
    name, script, line, column, kind, _ = function
    check_name(name)
    _check_place(name, line, column)
    if kind not in _KINDS:
        raise EmitError(f"{name} has the kind {kind!r}; use one of {', '.join(sorted(_KINDS))}")
    if script is not None:
        _check_script(name, script)


def check_text(what: str, value: object, *, optional: bool = False) -> None:
    """Anything else would fail half way through a record, or give one that readers skip."""
    if not isinstance(value, str) and not (optional and value is None):
        raise EmitError(f"{what} must be a str, not {type(value).__name__}")


def check_name(name: str) -> None:
    check_text("a function's name", name)
    if "\0" in name or not 0 < len(name) <= _MAX_NAME_CHARACTERS:
        raise EmitError(
            f"{name[:60]!r} cannot name code: use 1 to {_MAX_NAME_CHARACTERS} characters and no NUL"
        )


def check_position(position: Position, compiled: Function) -> None:
    """A position's chain of calls must lead out to the function that was compiled."""
    for _ in range(MAX_INLINING_DEPTH):
        function, line, column, call = position
        _check_place(function.name, line, column)
        if call is None:
            if function is not compiled and function != compiled:
                raise EmitError(
                    f"a position is in {function.name}, which is not the Function of this code"
                    f" ({compiled.name}) and has no inlined_at"
                )
            return
        check_function(function)
        position = call
    raise EmitError(f"a position in {compiled.name} is inlined over {MAX_INLINING_DEPTH} deep")


def encode_name(name: str) -> bytes:
    return name.encode(errors="replace")


def _check_script(name: str, script: Script) -> None:
    if not isinstance(script, Script):
        raise EmitError(f"the script of {name} must be a Script, not {type(script).__name__}")
    check_text("a script's name", script.name)
    check_text("a script's text", script.text, optional=True)
    if "\0" in script.name or len(encode_name(script.name)) > MAX_PATH:
        raise EmitError(f"the script of {name} needs a name of up to {MAX_PATH} bytes, with no NUL")


def _check_place(name: str, line: int | None, column: int | None) -> None:
    for number in (line, column):
        if number is not None and not (type(number) is int and 0 < number < PLACE_LIMIT):
            raise EmitError(f"{name} has the line or column {number!r}; they count from 1")
