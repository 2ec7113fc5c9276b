"""Turns the names that perf prints back into frames."""

import re

from truestack.model.frames import Frame, Function, Kind, Owner
from truestack.runtimes.catalog import classify
from truestack.runtimes.cpython.owners import file_owner
from truestack.runtimes.v8.labels import frame_of
from truestack.symbols.demangle import tidy

KERNEL_BINARY = re.compile(r"^\[(?:guest\.)?kernel|/vmlinu[xz][^/]*$|\.ko(?:\.\w+)?$")
_PYTHON_FUNCTION = re.compile(r"py::([^:]+):(.+)")


def native_frame(symbol: str, binary: str | None) -> Frame:
    function = Function(tidy(symbol), Kind.NATIVE, Owner.NATIVE, binary, module=binary)
    return classify([Frame(function)])[0]


def jit_frame(label: str) -> Frame:
    """For a name from a perf map or a jitdump. Those of V8 and CPython hold a file too."""
    if python := _PYTHON_FUNCTION.fullmatch(label):
        return Frame(Function(python[1], Kind.PYTHON, file_owner(python[2]), python[2]))
    # C++ may have a class called RegExp or Builtin.
    known = None if label.partition(":")[2].startswith(":") else frame_of(label)
    return known or Frame(Function(label, Kind.JIT, Owner.OWN))
