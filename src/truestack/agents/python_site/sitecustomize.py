"""The start-up hook: names Python's functions, and waits for llvmlite, Numba and wasmtime.

The preloaded library lends Python this folder, on the versions in native/versions.c. Nothing is
imported that start-up has not loaded, nothing is printed, and no failure reaches the program.
"""

import _imp
import _thread
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_HERE = os.path.dirname(__file__)
_AGENTS = os.path.dirname(os.path.realpath(_HERE))
_PACKAGE = "truestack"
# What the code of this module, and of those that it loads, gives as its file.
_HOOK_FILE, _AGENT_FILE = "<truestack hook>", "<truestack agent>"
# The module whose import we wait for, and the agent and its function to call then.
_WATCHED = {
    "llvmlite.binding": ("python_numba", "llvmlite_imported"),
    "numba": ("python_numba", "numba_imported"),
    "wasmtime": ("python_wasmtime", "wasmtime_imported"),
}


class _ImportWatcher:
    def __init__(self) -> None:
        self._agents: dict[str, ModuleType | None] = {}

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        if name not in _WATCHED or self not in sys.meta_path:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    loader: Any = _Loader(spec, lambda: self._imported(*_WATCHED[name]))
                    spec.loader = loader
                return spec
        return None

    def _imported(self, agent: str, function: str) -> None:
        """If this fails, the recorder warns of code that has no names."""
        try:
            if agent not in self._agents:
                self._agents[agent] = _import_agent(agent)
            if self._agents[agent] is not None:
                getattr(self._agents[agent], function)()
        except Exception:
            self._agents[agent] = None


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: "ModuleSpec", then: "Callable[[], None]") -> None:
        self._spec, self._then = spec, then
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "ModuleType") -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        self._then()


def _without_file(code: "Any", name: str) -> "Any":
    """Tools such as coverage.py would count our code as the program's."""
    _imp._fix_co_filename(code, name)  # type: ignore[attr-defined]
    return code


def _import_agent(name: str) -> "ModuleType":
    """Loads a private copy of our package. The program keeps its own, or its lack of one."""
    import importlib.machinery

    class Loader(importlib.machinery.SourceFileLoader):
        def get_code(self, fullname: str) -> "Any":
            return _without_file(super().get_code(fullname), _AGENT_FILE)

    class Finder:
        @staticmethod
        def find_spec(name: str, path: "Any" = None, target: "Any" = None) -> "Any":
            if name.partition(".")[0] != _PACKAGE:
                return None
            folders = path or [os.path.dirname(os.path.dirname(_AGENTS))]
            spec = importlib.machinery.PathFinder.find_spec(name, folders)
            if spec is not None and type(spec.loader) is importlib.machinery.SourceFileLoader:
                spec.loader = Loader(name, spec.loader.path)
            return spec

    def take_modules() -> "dict[str, ModuleType]":
        names = [name for name in list(sys.modules) if name.partition(".")[0] == _PACKAGE]
        return {name: sys.modules.pop(name) for name in names}

    programs_own, writes_no_bytecode = take_modules(), sys.dont_write_bytecode
    sys.dont_write_bytecode = True  # which a limit on the size of files could punish
    sys.meta_path.insert(0, Finder)
    try:
        return importlib.import_module(f"{_PACKAGE}.agents.{name}")
    finally:
        sys.meta_path.remove(Finder)
        sys.dont_write_bytecode = writes_no_bytecode
        take_modules()
        sys.modules.update(programs_own)


def _name_functions() -> None:
    """Runs native/python_calls.c, whose import does its work and then always fails."""
    # A subinterpreter would print the failure.
    if not getattr(_thread, "_is_main_interpreter", lambda: True)():
        return
    library = os.path.join(os.path.dirname(_HERE), "preload.abi3.so")
    spec: Any = type(os.__spec__)
    try:  # noqa: SIM105, since contextlib is not loaded
        _imp.create_dynamic(spec("truestack_calls", None, origin=library))
    except Exception:
        pass


def _start() -> None:
    sys.path[:] = [folder for folder in sys.path if folder != _HERE]
    sys.path_importer_cache.pop(_HERE, None)
    sys.meta_path.insert(0, _ImportWatcher())
    _name_functions()
    # Hands over to the module that this one hid. Python expects an ImportError if there is none.
    ours = sys.modules.pop(__name__)
    __import__(ours.__name__)


_without_file(sys._getframe().f_code, _HOOK_FILE)
_start()
