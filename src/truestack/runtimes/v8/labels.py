"""Code that is known only by its label in a jitdump or a perf map, such as "JS:*add /a.js:1:13"."""

import re

from truestack.formats import v8_log
from truestack.model.frames import INTERPRETER, Frame
from truestack.runtimes.v8 import owners
from truestack.runtimes.v8.code import (
    TIERS,
    Builtin,
    JsCode,
    MachineCode,
    Stub,
    Surroundings,
    regexp_frame,
    wasm_frame,
)
from truestack.runtimes.v8.scripts import JsFunction

_MARKED = re.compile(r"(?:o?([~^+*])'?)?(.*)", re.DOTALL)


def labelled_code(around: Surroundings, start: int, size: int, label: str) -> MachineCode:
    tag, _, name = label.partition(":")
    if tag in ("Builtin", "BytecodeHandler"):
        return Builtin(around, start, size, name, tag != "Builtin")
    if tag.startswith("RegExp"):
        return Stub(around, start, size, regexp_frame(name))
    if tag.encode() not in v8_log.FUNCTION_TAGS:
        return Stub(around, start, size, Frame(owners.builtin(label)._replace(internal=True)))
    marked = _MARKED.match(name)
    assert marked is not None
    if not marked[1] and not re.search(r":\d+\Z", name):
        return Stub(around, start, size, wasm_frame(name))
    tier = TIERS[marked[1].encode()] if marked[1] else INTERPRETER
    return JsCode(around, start, size, JsFunction(marked[2].encode()), tier)
