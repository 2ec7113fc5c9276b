"""Gives instructions back the lines that LLVM drops when it moves them out of a loop.

Without a line, an instruction counts with the one before it. That befalls every NumPy function of
a scalar, which Numba lowers as a loop of one turn. llvmlite cannot change a parsed module, and
printing and parsing one could change its code, so this goes through LLVM's C interface.
"""

import ctypes
from collections.abc import Callable, Iterator
from typing import Any

from truestack.emit.llvm.symbols import LlvmSymbols

# What LLVM adds to the name of an instruction that it sinks to a loop's exit.
_SUNK = b".le"

# For each function, the locations of its instructions by their names.
Locations = dict[bytes, dict[bytes, int]]


class InstructionLines:
    """Takes llvmlite's modules. LLVM must be idle."""

    def __init__(self, library_path: str) -> None:
        symbols, pointer, number = LlvmSymbols(library_path), ctypes.c_void_p, ctypes.c_uint

        def function(name: str, result: Any = pointer, *more: Any) -> Any:
            return ctypes.PYFUNCTYPE(result, pointer, *more)(symbols.address(f"LLVM{name}"))

        self._functions, self._blocks, self._instructions = (
            _children(function(f"GetFirst{kind}"), function(f"GetNext{kind}"))
            for kind in ("Function", "BasicBlock", "Instruction")
        )
        self._name = function("GetValueName", ctypes.c_char_p)
        self._is_call = function("IsACallInst")
        self._subprogram = function("GetSubprogram")
        self._context = function("GetModuleContext")
        self._location = function("InstructionGetDebugLoc")
        self._set_location = function("InstructionSetDebugLoc", None, pointer)
        self._new_location = function(
            "DIBuilderCreateDebugLocation", pointer, number, number, pointer, pointer
        )

    def remember(self, module: Any) -> Locations:
        """A location lives as long as LLVM's context, whatever becomes of its instruction."""
        return {
            self._name(function): {
                name: location
                for each in self._body(function)
                if (name := self._name(each)) and (location := self._location(each))
            }
            for function in self._functions(module)
        }

    def restore(self, module: Any, remembered: Locations) -> None:
        for function in self._functions(module):
            locations = remembered.get(self._name(function), {})
            for each in self._without_location(function):
                name = self._name(each)
                while name.endswith(_SUNK):
                    name = name.removesuffix(_SUNK)
                if location := locations.get(name):
                    self._set_location(each, location)

    def disown_stray_calls(self, module: Any) -> None:
        """A call may take long, so one whose line is lost gets none, and not its neighbour's."""
        for function in self._functions(module):
            if subprogram := self._subprogram(function):
                nowhere = self._new_location(self._context(module), 0, 0, subprogram, None)
                for call in filter(self._is_call, self._without_location(function)):
                    self._set_location(call, nowhere)

    def _body(self, function: int) -> Iterator[int]:
        return (each for block in self._blocks(function) for each in self._instructions(block))

    def _without_location(self, function: int) -> Iterator[int]:
        return (each for each in self._body(function) if not self._location(each))


def _children(first: Any, following: Any) -> Callable[[Any], Iterator[int]]:
    def children(parent: Any) -> Iterator[int]:
        child = first(parent)
        while child:
            yield child
            child = following(child)

    return children
