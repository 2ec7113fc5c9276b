"""Code that is known only by its label in a jitdump or a perf map, such as "JS:*add /a.js:1:13"."""

import re

from truestack.formats import v8_log
from truestack.model.code import BytecodeLoaded, CodeEvent, CodeLoaded
from truestack.model.frames import INTERPRETER, Frame
from truestack.runtimes.v8 import owners
from truestack.runtimes.v8.builtins import Builtin
from truestack.runtimes.v8.code import (
    TIERS,
    JsCode,
    MachineCode,
    ProcessContext,
    Stub,
    regexp_frame,
    wasm_frame,
)
from truestack.runtimes.v8.functions import JsFunction
from truestack.runtimes.v8.v8_reasons import RUNS_BYTECODE

_BUILTIN_TAGS = ("Builtin", "BytecodeHandler")
# From Node 24 on, a regexp is "RegExp.> src: 'a+' flags: 'i'".
_SOURCE_AND_FLAGS = re.compile(r" '(.*)' flags: '\w*'", re.DOTALL)
_TELLING = re.compile(
    r"(?:Builtin|BytecodeHandler):[A-Z][\w.]*\Z|(?:JS|Eval|Script|Function|LazyCompile):o?[~^+*]"
)
_TAG_MARK_AND_NAME = re.compile(r"(\w+):(?:o?([~^+*])'?)?(.*)", re.DOTALL)


def labelled_code(context: ProcessContext, start: int, size: int, label: str) -> MachineCode:
    tag, _, name = label.partition(":")
    if tag in _BUILTIN_TAGS:
        return Builtin(context, start, size, name, tag != "Builtin")
    if compiled := _javascript(label):
        return JsCode(context, start, size, *compiled)
    stub = frame_of(label) or Frame(owners.builtin(label)._replace(internal=True))
    return Stub(context, start, size, stub)


def frame_of(label: str) -> Frame | None:
    """None if the label is not one of V8's."""
    tag, colon, name = label.partition(":")
    if not colon:
        return None
    if tag in _BUILTIN_TAGS:
        doubt = RUNS_BYTECODE if name == owners.INTERPRETER_ENTRY else None
        return Frame(owners.builtin(name if tag == "Builtin" else f"{name}Handler"), unsure=doubt)
    if tag.startswith("RegExp"):
        quoted = _SOURCE_AND_FLAGS.fullmatch(name)
        return regexp_frame(quoted[1] if quoted else name)
    if compiled := _javascript(label):
        function, tier = compiled
        return Frame(function.named, tier=tier)
    return wasm_frame(name) if tag.encode() in v8_log.FUNCTION_TAGS and name[:1] != ":" else None


def is_surely_v8s(label: str) -> bool:
    """Whether this label alone shows that a process runs V8."""
    return _TELLING.match(label) is not None


def as_bytecode_if_interpreted(event: CodeEvent) -> CodeEvent:
    """For a line of a perf map, which lists bytecode as if it were machine code."""
    match event:
        case CodeLoaded(time, start, size, JsCode() as code) if code.tier == INTERPRETER:
            return BytecodeLoaded(time, start, size, code)
    return event


def _javascript(label: str) -> tuple[JsFunction, str] | None:
    """WebAssembly has the same tag, but neither a tier mark nor a line."""
    found = _TAG_MARK_AND_NAME.fullmatch(label)
    if found is None or found[1].encode() not in v8_log.FUNCTION_TAGS:
        return None
    if not found[2] and not re.search(r":-?\d+\Z", label):
        return None
    return JsFunction(found[3].encode()), TIERS[found[2].encode()] if found[2] else INTERPRETER
