"""Turns the names that perf prints back into frames."""

import re

from truestack.formats.v8_log import FUNCTION_TAGS
from truestack.model.frames import ANONYMOUS, Frame, Function, Kind, Owner
from truestack.runtimes.catalog import classify
from truestack.runtimes.positions import owner_of
from truestack.runtimes.v8 import owners
from truestack.runtimes.v8.code import TIERS, regexp_frame
from truestack.runtimes.v8.scripts import file_name, split_label
from truestack.symbols.demangle import tidy

_V8_FUNCTION = re.compile(r"(?:o?([~^+*])'?)?(.*)")
_PYTHON_FUNCTION = re.compile(r"py::([^:]+):(.+)")


def native_frame(symbol: str, binary: str | None) -> Frame:
    function = Function(tidy(symbol), Kind.NATIVE, Owner.NATIVE, binary, module=binary)
    return classify([Frame(function)])[0]


def jit_frame(label: str) -> Frame:
    """For a name from a perf map or a jitdump. Those of V8 and CPython hold a file too."""
    tag, colon, rest = label.partition(":")
    if python := _PYTHON_FUNCTION.fullmatch(label):
        return Frame(Function(python[1], Kind.PYTHON, owner_of(python[2]), python[2]))
    if colon and not rest.startswith(":"):
        if tag == "RegExp":
            return regexp_frame(rest)
        if tag == "Builtin":
            return Frame(owners.builtin(rest))
        if tag in ("BytecodeHandler", "Stub", "Handler"):
            return Frame(owners.builtin(rest)._replace(internal=True))
        if tag.encode() in FUNCTION_TAGS and (marked := _V8_FUNCTION.fullmatch(rest)):
            name, url, line, column = split_label(marked[2])
            file = file_name(url) or None
            owner = owners.script_owner(file)
            function = Function(name or ANONYMOUS, Kind.JS, owner, file, line, column)
            return Frame(function, tier=TIERS[marked[1].encode()] if marked[1] else None)
    return Frame(Function(label, Kind.JIT, Owner.OWN))
