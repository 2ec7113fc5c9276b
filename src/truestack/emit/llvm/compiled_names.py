"""What to call a compiled function, and whether it is the user's or Numba's machinery."""

import os
import re
import sys

from truestack.emit.source_positions import Function, Script
from truestack.formats.dwarf_scopes import Subprogram

UFUNC_LOOP = " [ufunc wrapper]"

_WRAPPER = re.compile(r"(cfunc|__ufunc__|__gufunc__)\.(.*)")
_PYTHON_WRAPPER = "cpython"
_PARALLEL_LAUNCHER = ".kernel."
_RUNTIME_HELPER = re.compile(r"NRT_|nrt_|_Dtor|\.dtor\.|finalize__ZN")
_GENERATED = "__numba_"
_LENGTH = re.compile(r"\d+")
# A tag with a serial number follows the name, and tells Numba's symbols from those of C++.
_SERIAL_TAG = re.compile(r"B\d+v\d")
# Numba also escapes other characters in this way, but a name such as `to_3d` looks the same.
_ESCAPED_BRACKETS = re.compile(r"_3c(\w+)_3e")


def by_dwarf(subprogram: Subprogram) -> Function:
    name, file, line, artificial, producer = subprogram
    name, script = name or "(anonymous)", Script(file) if file else None
    if "Numba" not in producer:
        return Function(name, script, line)
    if artificial:
        return _machinery(name)
    if name.startswith(_GENERATED) or (file or "").startswith(_numba_folder()):
        return Function(name, script, line, kind="builtin", internal=True)
    return Function(name, script, line, kind="python")


def looped_over(subprogram: Subprogram) -> Function | None:
    """For the loop of a `@vectorize` function, that function."""
    name = subprogram.name or ""
    if not (subprogram.artificial and subprogram.line and name.endswith(UFUNC_LOOP)):
        return None
    return by_dwarf(subprogram._replace(name=name.removesuffix(UFUNC_LOOP), artificial=False))


def by_symbol(symbol: str) -> Function:
    """For code without debug information."""
    if "numba" not in sys.modules:
        return Function(symbol)
    parts = _demangled(symbol)
    if not parts:
        is_numbas = _RUNTIME_HELPER.match(symbol) or readable(symbol) != symbol
        return _machinery(readable(symbol)) if is_numbas else Function(symbol)
    module, name = _split(parts)
    if parts[0] in (_PYTHON_WRAPPER, "numba") or _GENERATED in name:
        return _machinery(readable(symbol))
    file = getattr(sys.modules.get(module), "__file__", None)
    return Function(name, Script(file) if file else None, kind="python")


def readable(symbol: str) -> str:
    """Perf shows a wrapper's name for all that is inlined in it, so that names what it wraps."""
    if symbol.startswith(_PARALLEL_LAUNCHER):
        return "[parallel launcher]"
    if wrapper := _WRAPPER.fullmatch(symbol):
        return f"{readable(wrapper[2])} [{wrapper[1].strip('_')} wrapper]"
    parts = _demangled(symbol)
    if parts[:1] == [_PYTHON_WRAPPER]:
        return f"{_split(parts[1:])[1]} [{_PYTHON_WRAPPER} wrapper]"
    return _split(parts)[1] if parts else symbol


def _machinery(name: str) -> Function:
    return Function(name, kind="builtin", internal=True)


def _numba_folder() -> str:
    return os.path.join(os.path.dirname(sys.modules["numba"].__file__ or ""), "")


def _demangled(symbol: str) -> list[str]:
    """The parts of the dotted name in one of Numba's symbols. Empty for any other."""
    parts, at = [], len("_ZN")
    while symbol.startswith("_ZN") and (length := _LENGTH.match(symbol, at)):
        at = length.end() + int(length[0])
        parts.append(_ESCAPED_BRACKETS.sub(r"<\1>", symbol[length.end() : at]))
    return parts if _SERIAL_TAG.match(symbol, at) or parts[:1] == [_PYTHON_WRAPPER] else []


def _split(parts: list[str]) -> tuple[str, str]:
    """The module and the qualified name."""
    counts = range(len(parts) - 1, 0, -1)
    count = next((n for n in counts if ".".join(parts[:n]) in sys.modules), min(1, len(counts)))
    return ".".join(parts[:count]), ".".join(parts[count:])
