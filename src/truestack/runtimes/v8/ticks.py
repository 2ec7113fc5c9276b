"""The rules by which a tick of V8's own sampler becomes a stack."""

import re
from collections.abc import Callable

from truestack.formats.v8_log import Tick
from truestack.model.code import Code
from truestack.model.frames import (
    GARBAGE_COLLECTOR,
    IDLE,
    INTERPRETER,
    PROGRAM,
    UNRESOLVED,
    Frame,
    Kind,
)
from truestack.model.profile import End
from truestack.runtimes.v8.code import JsCode
from truestack.runtimes.v8.owners import INTERPRETER_ENTRY
from truestack.runtimes.v8.v8_reasons import MAY_SKIP_CALLER

_MOST_CALLERS = 255
_CODE_PAGE = 256 << 10
# The log does not say which a build has.
_CODE_RANGE_SIZES = (128 << 20, 256 << 20, 512 << 20)
_IN_JAVASCRIPT, _COLLECTING = 0, 1
_CALL_OR_APPLY = re.compile(r"Function(?:Prototype)?(?:Call|Apply)$|Reflect(?:Apply|Construct)$")


def callers_of(tick: Tick, frames_at: Callable[[int, bool], list[Frame]]) -> list[Frame]:
    """Innermost first. `frames_at` names an address, given whether it is one to return to."""
    return [frame for each in tick.callers for frame in frames_at(each, True) or [UNRESOLVED]]


def top_of(
    tick: Tick, version: tuple[int, int], frames_at: Callable[[int, bool], list[Frame]]
) -> tuple[list[Frame], End]:
    """The frames below a tick's callers, innermost first, and how its whole stack ends."""
    # A callback's own address stands in for the pc, which may be anywhere below it.
    leaf = frames_at(tick.top if tick.in_external_callback else tick.pc, False)
    frames = _with_its_caller(leaf, tick, frames_at)
    if not leaf and tick.vm_state == _IN_JAVASCRIPT and tick.callers:
        frames = [UNRESOLVED, *frames]
    if tick.vm_state == _COLLECTING:
        frames.append(GARBAGE_COLLECTOR)
    elif not tick.callers:
        # V8 takes no stack in a prologue or an epilogue, and has none under the outermost function.
        if any(frame.function.kind is not Kind.NATIVE for frame in frames):
            return frames, End.NOT_RECORDED
        frames.append(IDLE if tick.vm_state == _idle_state(version) else PROGRAM)
    return frames, End.TOO_DEEP if len(tick.callers) >= _MOST_CALLERS else End.ROOT


def _with_its_caller(
    leaf: list[Frame], tick: Tick, frames_at: Callable[[int, bool], list[Frame]]
) -> list[Frame]:
    """Code without a frame has its return address on top of the stack, which old versions log."""
    if tick.in_external_callback or (leaf and leaf[-1].function.kind is not Kind.BUILTIN):
        return list(leaf)
    on_top = frames_at(tick.top, True) if tick.top else []
    if on_top and on_top[-1].function.kind is Kind.JS:
        return leaf + ([] if tick.top in tick.callers[:1] else on_top)
    name = leaf[-1].function.name if leaf else ""
    if _CALL_OR_APPLY.match(name):
        return [*leaf, UNRESOLVED]
    # V8 finds the interpreter's frame from a handler by itself.
    if not leaf or name.endswith("Handler") or name == INTERPRETER_ENTRY:
        return list(leaf)
    return [leaf[-1]._replace(unsure=MAY_SKIP_CALLER)]


def offset_in(code: Code, offset: int, is_return: bool) -> int:
    """For an interpreted caller V8 gives the bytecode being run, not the one after it."""
    is_bytecode = isinstance(code, JsCode) and code.tier == INTERPRETER
    return offset - (is_return and not is_bytecode and offset > 0)


def in_logged_builtins(address: int, code_range: int, builtins: range) -> int:
    """V8 copies its builtins to the last pages of its code range, and before V8 12 logs only the
    originals. An address in that copy becomes the original's; any other stays as it is.
    """
    length = builtins.stop - builtins.start
    copy_size = -(-length // _CODE_PAGE) * _CODE_PAGE
    for size in _CODE_RANGE_SIZES:
        offset = address - (code_range + size - copy_size)
        if 0 <= offset < length < size:
            return builtins[offset]
    return address


def is_anonymous(library: str) -> bool:
    """V8 lists executable memory without a file too, by its range of addresses."""
    return re.fullmatch(r"[0-9a-f]+-[0-9a-f]+", library) is not None


def _idle_state(version: tuple[int, int]) -> int:
    """States for the parser, and later for Atomics.wait, were put before it."""
    return 5 if version < (6, 2) else 7 if version < (8, 1) else 8
