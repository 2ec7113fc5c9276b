"""Makes a frame of a name and a file, for the formats that do not say what kind of code it is."""

import re

from truestack.model.frames import (
    ANONYMOUS,
    UNKNOWN,
    UNRESOLVED,
    Frame,
    Function,
    Kind,
    Owner,
    marker,
)
from truestack.pipeline.importing.folded_names import folded_frame
from truestack.pipeline.importing.named_stacks import ASYNC_MARK, MARKERS, UNSURE_MARK
from truestack.pipeline.importing.printed_names import KERNEL_BINARY, native_frame
from truestack.runtimes.cpython.owners import file_owner
from truestack.runtimes.ownership import owner_of
from truestack.runtimes.v8.owners import builtin, script_owner
from truestack.runtimes.v8.scripts import file_name
from truestack.symbols.kernel import kernel_frame

_SCRIPT = re.compile(r"(?:node|ext|https?|webpack|chrome[\w-]*):|.*\.[cm]?[jt]sx?(?:[?#].*)?$")
_WASM = re.compile(r"wasm:|.*\.wasm$")
_PYTHON = re.compile(r"<(?:frozen .*|string|stdin)>$|.*\.py[xw]?$")
_NATIVE_SOURCE = re.compile(r".*\.(?:c|cc|cpp|cxx|h|hh|hpp|inl|rs|zig|S|s|asm)$")
_BINARY = re.compile(r"\[.*\]$|.*\.(?:so[.\d]*|node)$|.*/(?:[^/.]*|python[\d.]+t?)$")
_GO_MODULE = re.compile(r"/pkg/mod/(.+?)@")
_GO_PACKAGE = re.compile(r"(?:[^.(\[]*/)?[^.]*")
_GO_COLLECTOR = re.compile(
    r"runtime\.(?:gc(?:BgMarkWorker|AssistAlloc|Start)|bgsweep|bgscavenge)\b"
)
# Where our speedscope export, and Datadog's Python client, left out the middle or the top.
_LEFT_OUT = re.compile(r"\(frames left out\)|<\d+ frames? omitted>")


def is_script(file: str | None) -> bool:
    return bool(file and _SCRIPT.match(file))


def placed_frame(
    name: str, file: str | None, module: str | None = None, *, among_scripts: bool = False
) -> Frame:
    """`module` is the binary. `among_scripts` says that the profile is one of JavaScript."""
    if not file and name in MARKERS:
        return MARKERS[name]
    if not file and name in (UNSURE_MARK, ASYNC_MARK):
        return marker(name)
    if not file and _LEFT_OUT.fullmatch(name):
        return UNRESOLVED._replace(function=UNRESOLVED.function._replace(name=name))
    if file and not module and _BINARY.match(file) and not is_script(file):
        module = file
    if module and KERNEL_BINARY.search(module):
        return kernel_frame(name or UNKNOWN, module)
    if file and (function := _of_source(name, file_name(file), module)):
        return Frame(function)
    if module or file:
        frame = native_frame(name or UNKNOWN, module)
        is_native = frame.function.kind is Kind.NATIVE
        function = frame.function._replace(file=file) if file and is_native else frame.function
        return frame._replace(function=function)
    frame = folded_frame(name)
    is_builtin = among_scripts and name and frame.function.kind is Kind.NATIVE
    return Frame(builtin(name)._replace(internal=False)) if is_builtin else frame


def at_start(frame: Frame, line: int | None, column: int | None = None) -> Frame:
    """With the place where its function starts, unless its name told that."""
    function = frame.function
    if not (line and function.file) or function.line:
        return frame
    return frame._replace(function=function._replace(line=line, column=column or None))


def _of_source(name: str, file: str, module: str | None) -> Function | None:
    """None for native code, which its binary and its name tell more about."""
    if is_script(file):
        return Function(name or ANONYMOUS, Kind.JS, script_owner(file), file)
    name = name or UNKNOWN
    if _WASM.match(file):
        return Function(name, Kind.WASM, script_owner(file), file)
    if _PYTHON.match(file):
        return Function(name, Kind.PYTHON, file_owner(file), file)
    if file.endswith(".go") or (file.endswith(".s") and name.startswith("runtime.")):
        return _go_function(name, file, module)
    if module or _NATIVE_SOURCE.match(file):
        return None
    return Function(name, Kind.JIT, owner_of(file), file)


def _go_function(name: str, file: str, module: str | None) -> Function:
    function = Function(name, Kind.NATIVE, Owner.OWN, file, module=module)
    if dependency := _GO_MODULE.search(file):
        return function._replace(owner=Owner.DEPENDENCY, package=dependency[1])
    if _GO_COLLECTOR.match(name):
        return function._replace(owner=Owner.GC)
    package = (_GO_PACKAGE.match(name) or [""])[0]
    folder = file.rpartition("/")[0]
    # Unless it is machinery, all that a runtime's native function calls counts as the runtime's.
    is_private = package.startswith("internal/") and folder.endswith(package)
    if package == "runtime" or folder.endswith("/src/runtime") or is_private:
        return function._replace(owner=Owner.RUNTIME, internal=True)
    if folder.endswith(f"/src/{package}") and "." not in package.partition("/")[0]:
        return function._replace(owner=Owner.DEPENDENCY, package="std")
    return function
