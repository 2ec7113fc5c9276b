"""What CPython's frames mean to the analysis."""

import re

from truestack.model.frames import Function, Kind
from truestack.model.traits import Role, RuntimeTraits

_STARTS = re.compile(r"pymain_init|Py_InitializeFromConfig|_?Py_Finalize")
_WITHOUT_TOP_LEVEL = ("ExtensionFileLoader.", "BuiltinImporter.create", "BuiltinImporter.exec")


def role(function: Function) -> Role:
    if function.kind is Kind.NATIVE:
        return Role.STARTS_RUNTIME if _STARTS.match(function.name) else Role.NONE
    if function.kind is not Kind.PYTHON:
        return Role.NONE
    if (function.file or "").startswith("<frozen importlib."):
        if function.name.startswith(_WITHOUT_TOP_LEVEL):
            return Role.LOADS_FOR_IMPORTER
        return Role.PREPARES_MODULE if function.name == "_find_and_load" else Role.NONE
    is_module = function.name == "<module>" and not (function.file or "<").startswith("<")
    return Role.TOP_LEVEL if is_module else Role.NONE


CPYTHON_TRAITS = RuntimeTraits(only_interpreted=frozenset({Kind.PYTHON}), roles=(role,))
