"""Waits for llvmlite, Numba and wasmtime in any Python that starts with this folder in PYTHONPATH.

Every version of Python runs this file, so it has the syntax of 2.7. It imports nothing that
start-up has not loaded.
"""

# mypy: ignore-errors
# (That syntax has no annotations.)

import os
import sys

_HERE = os.path.dirname(__file__)
_PACKAGE = "truestack"
_WATCHED = {"llvmlite.binding": "llvmlite_imported", "numba": "numba_imported"}
_WASMTIME = "wasmtime"
_OLDEST_PYTHON = (3, 11)
_FIRST_WITH_FIND_SPEC = (3, 4)


class _ImportWatcher:
    def __init__(self):
        self._agent = None
        self._gave_up = False

    def find_spec(self, name, path=None, target=None):
        if name not in _WATCHED and name != _WASMTIME:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _Loader(spec, lambda: self._imported(name))
                return spec
        return None

    def _imported(self, name):
        if name == _WASMTIME:
            _profile_wasmtime()
        if name == _WASMTIME or self._gave_up:
            return
        try:
            if sys.version_info < _OLDEST_PYTHON:
                raise RuntimeError("that needs Python 3.11 or later")
            self._agent = self._agent or _import_agent()
            getattr(self._agent, _WATCHED[name])()
        except Exception as error:
            self._gave_up = True
            if sys.stderr:
                sys.stderr.write("truestack: cannot name Numba's code: " + str(error) + "\n")


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec, then):
        self._spec, self._loader, self._then = spec, spec.loader, then

    def __getattr__(self, name):
        return getattr(self._loader, name)

    def exec_module(self, module):
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        self._then()


def _import_agent():
    """Loads a private copy of our package. The program keeps its own, or its lack of one."""
    import importlib.util

    def take_modules():
        names = [name for name in list(sys.modules) if name.partition(".")[0] == _PACKAGE]
        return {name: sys.modules.pop(name) for name in names}

    start = os.path.join(os.path.dirname(os.path.dirname(_HERE)), "__init__.py")
    spec = importlib.util.spec_from_file_location(_PACKAGE, start)
    programs_own = take_modules()
    try:
        sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[_PACKAGE])
        return importlib.import_module(_PACKAGE + ".agents.python_numba")
    finally:
        take_modules()
        sys.modules.update(programs_own)


def _profile_wasmtime():
    """If this fails, the recorder says what to add to the program."""
    import contextlib
    import importlib.util

    path = os.path.join(os.path.dirname(_HERE), "python_wasmtime.py")
    with contextlib.suppress(Exception):
        spec = importlib.util.spec_from_file_location("python_wasmtime", path)
        agent = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(agent)
        agent.wasmtime_imported()


def _start():
    sys.path[:] = [folder for folder in sys.path if folder != _HERE]
    sys.path_importer_cache.pop(_HERE, None)
    if sys.version_info >= _FIRST_WITH_FIND_SPEC:
        sys.meta_path.insert(0, _ImportWatcher())
    # Hands over to the module that this one hid. Python expects an ImportError if there is none.
    ours = sys.modules.pop(__name__)
    __import__(ours.__name__)


_start()
