"""Keeps a jitdump in step with all of llvmlite's engines."""

import gc
import importlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import takewhile
from typing import Any

from truestack.emit.code_object import Code
from truestack.emit.llvm.loaded_objects import LoadedObjects
from truestack.emit.llvm.object_code import codes_in
from truestack.emit.llvm.patching import Patcher
from truestack.emit.writer import JitDump

# The methods of an engine after which there may be new code.
_FINALIZERS = ("finalize_object", "get_function_address", "get_global_value_address")


class Announcer:
    """`_objects` has each object file that was announced and is still loaded, with its code."""

    def __init__(self, open_dump: Callable[..., JitDump], warn: Callable[[str], None]) -> None:
        """`open_dump` takes `unwinding`, and is not called until there is code."""
        self._open_dump, self._warn = open_dump, warn
        self._patcher = Patcher("Code that llvmlite compiled lacks names", warn)
        self._objects: dict[int, dict[int, Code]] = {}

    def start(self) -> None:
        with self._patcher.guard():
            binding = importlib.import_module("llvmlite.binding")
            self._library = binding.ffi.lib
            self.follow(binding.ExecutionEngine)
            self._patcher.after(binding.ExecutionEngine, "_dispose", self._forget_unloaded)
            if not self._patcher.failed:
                self._announce_new()

    def follow(self, engine_class: Any) -> None:
        with self._patcher.guard():
            for method in _FINALIZERS:
                self._patcher.after(engine_class, method, self._announce_new)

    def repeat_after_fork(self) -> None:
        """A profiler that attaches to a child sees only the child's dump."""

        def repeat() -> None:
            with self._patcher.guard():
                for codes in self._objects.values():
                    for address, code in codes.items():
                        self._dump_for(code).free(address)
                        self._dump_for(code).load(code, address)

        os.register_at_fork(after_in_child=repeat)

    def _announce_new(self) -> None:
        with self._llvm_idle():
            new = list(takewhile(lambda key: key not in self._objects, self._loaded))
            for key in reversed(new):
                codes = self._objects[key] = {}
                with self._patcher.guard():
                    for address, code in codes_in(self._loaded.image(key), self._warn):
                        self._dump_for(code).load(code, address)
                        codes[address] = code

    def _forget_unloaded(self) -> None:
        with self._llvm_idle():
            for key in self._objects.keys() - self._loaded:
                for address, code in self._objects.pop(key).items():
                    self._dump_for(code).free(address)

    @contextmanager
    def _llvm_idle(self) -> Iterator[None]:
        """Another thread, or the garbage collector in this one, could dispose of an engine."""
        with self._library._lock:
            was_collecting = gc.isenabled()
            gc.disable()
            try:
                yield
            finally:
                if was_collecting:
                    gc.enable()

    @cached_property
    def _loaded(self) -> LoadedObjects:
        return LoadedObjects(self._library._name)

    def _dump_for(self, code: Code) -> JitDump:
        """A dummy header would promise a frame pointer, which LLVM does not keep."""
        return self._with_tables if code.has_unwinding else self._without_tables

    @cached_property
    def _with_tables(self) -> JitDump:
        return self._open_dump(unwinding=True)

    @cached_property
    def _without_tables(self) -> JitDump:
        return self._open_dump(unwinding=False)
