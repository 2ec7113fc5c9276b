"""Whose code a Python file, or a C function of the interpreter, is."""

import re

from truestack.model.frames import Frame, Function, Kind, Owner, as_machinery
from truestack.runtimes.agent_code import classify_agent
from truestack.runtimes.ownership import owner_of, part_of_runtime

INTERPRETER_PATH = re.compile(r"/(?:lib)?python(?:3(?:\.(\d+))?[dt]*)?(?:\.so[.\d]*)?$")

_STANDARD_LIBRARY = re.compile(r"<frozen |.*/lib(?:64)?/python3\.?\d+t?(?:/|\.zip/)")
_COLLECTOR = re.compile(
    r"(?:gc_collect(?:_main|_region|_young|_increment|_full|_with_callback|_internal|_generations)?"
    r"|_?PyGC_Collect(?:NoFail)?|_Py_RunGC)(?:\.|$)"
)
_COMPILER = re.compile(r"(?:_PyAST_Compile|_PyParser_ASTFrom\w+|_PyPegen_run_parser\w*)(?:\.|$)")
_RUNS_PYTHON = re.compile(
    r"_?PyEval_|_?Py(?:Object|Function)_(?:Vectorcall|Call)|pymain_|Py_\w*Main"
)


def file_owner(file: str) -> Owner:
    owner = owner_of(file)
    return Owner.RUNTIME if owner is Owner.OWN and _STANDARD_LIBRARY.match(file) else owner


def python_frame(name: str, file: str, line: int | None) -> Frame:
    frame = Frame(Function(name, Kind.PYTHON, file_owner(file), file, line))
    return classify_agent(frame) or frame


def classify(frame: Frame) -> Frame | None:
    """In a program that has the interpreter linked in, only names can tell which code is whose."""
    name, module = frame.function.name, frame.function.module or ""
    if not (INTERPRETER_PATH.search(module) or _RUNS_PYTHON.match(name)):
        return None
    return as_machinery(frame, part_of_runtime(name, _COLLECTOR, _COMPILER))
