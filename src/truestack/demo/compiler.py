"""Compiles one function to a `Code`, noting where each instruction came from.

The optimizing tier inlines calls, and bets that every divisor is a power of two. A guard checks
the bet. If it fails, the runtime replaces the code and the call starts again, which is safe
because the language has no side effects.
"""

import ast
import struct
from typing import NamedTuple

from truestack.demo.aarch64 import Aarch64Assembler
from truestack.demo.language import Definition, Program, inlinable
from truestack.demo.x86_64 import X86Assembler
from truestack.emit import Code, Position
from truestack.errors import FormatError

BASELINE, OPTIMIZED = "baseline", "optimized"

# A row for each call: the offset of its return, the values on the stack, and its guard's number.
SAFEPOINT = struct.Struct("<IIi")
NO_GUARD = -1

_ASSEMBLERS = {"x86_64": X86Assembler, "aarch64": Aarch64Assembler}


class Linkage(NamedTuple):
    """Addresses of the slots that calls go through, so that code can be replaced and moved."""

    functions: dict[str, int]
    guard_failed: int


class Compiled(NamedTuple):
    code: Code
    # Where each guard's check is in the source.
    guards: list[Position]
    safepoint_count: int


class _Scope(NamedTuple):
    """The function whose body is being compiled. If it is inlined, its arguments are stacked."""

    definition: Definition
    inlined_at: Position | None = None
    first_argument: int = 0

    def position(self, node: ast.expr) -> Position:
        return Position(self.definition.function, node.lineno, node.col_offset + 1, self.inlined_at)


class Compiler:
    def __init__(
        self, program: Program, name: str, tier: str, linkage: Linkage, architecture: str
    ) -> None:
        self._program = program
        self._name = name
        self._tier = tier
        self._linkage = linkage
        self._inlined = inlinable(program) if tier == OPTIMIZED else set()
        self._assembler = _ASSEMBLERS[architecture]()
        self._positions: list[tuple[int, Position]] = []
        self._safepoints: list[bytes] = []
        self._guards: list[Position] = []

    def compile(self) -> Compiled:
        assembler, definition = self._assembler, self._program[self._name]
        function = definition.function
        heading = Position(function, function.line, function.column)
        self._mark(heading)
        assembler.prologue()
        self._expression(definition.body, _Scope(definition))
        self._mark(heading)
        assembler.epilogue()
        # The safepoint table follows the instructions, but is no part of their size.
        code = Code(
            function,
            assembler.code,
            assembler.cfi,
            metadata=b"".join(self._safepoints),
            positions=self._positions,
            tier=self._tier,
        )
        return Compiled(code, self._guards, len(self._safepoints))

    def _mark(self, position: Position) -> None:
        """The instructions from here on belong to this position."""
        self._positions.append((len(self._assembler.code), position))

    def _expression(self, node: ast.expr, scope: _Scope) -> None:
        """Leaves the value in the accumulator, and the node's position in force."""
        assembler, here = self._assembler, scope.position(node)
        self._mark(here)
        match node:
            case ast.Constant(int(value)):
                assembler.load_constant(value)
            case ast.Name(name) if name in scope.definition.parameters:
                index = scope.definition.parameters.index(name)
                if scope.inlined_at is None:
                    assembler.load_parameter(index)
                else:
                    assembler.load_from_stack(scope.first_argument + index)
            case ast.BinOp(left, operator, right):
                self._operation(left, type(operator), right, scope, here)
            case ast.Compare(left, [comparison], [right]):
                self._operation(left, type(comparison), right, scope, here)
            case ast.IfExp(test, body, otherwise):
                self._operand(test, scope, here)
                to_otherwise = assembler.jump_if_zero()
                self._operand(body, scope, here)
                to_end = assembler.jump()
                assembler.land(to_otherwise)
                self._operand(otherwise, scope, here)
                assembler.land(to_end)
            case ast.Call(ast.Name(name), arguments, []) if name in self._program:
                self._call(self._program[name], arguments, scope, here)
            case _:
                raise FormatError(f"line {node.lineno}: cannot compile {ast.unparse(node)}")

    def _operand(self, node: ast.expr, scope: _Scope, parent: Position) -> None:
        self._expression(node, scope)
        self._mark(parent)

    def _operation(
        self,
        left: ast.expr,
        operator: type[ast.AST],
        right: ast.expr,
        scope: _Scope,
        here: Position,
    ) -> None:
        assembler = self._assembler
        self._operand(left, scope, here)
        assembler.push()
        self._operand(right, scope, here)
        assembler.pop_left_operand()
        if operator is ast.Mod and self._tier == OPTIMIZED:
            bet_holds = assembler.jump_if_power_of_two()
            return_offset = assembler.call_with_return_address(self._linkage.guard_failed)
            self._safepoint(return_offset, len(self._guards))
            self._guards.append(here)
            assembler.restart(self._linkage.functions[self._name])
            assembler.land(bet_holds)
            assembler.mask()
        else:
            assembler.operate(operator)

    def _call(
        self, callee: Definition, arguments: list[ast.expr], scope: _Scope, here: Position
    ) -> None:
        assembler, name = self._assembler, callee.function.name
        first_argument = assembler.depth
        for argument in arguments:
            self._operand(argument, scope, here)
            assembler.push()
        if name in self._inlined:
            # Every position in the inlined body will lead back to this call.
            self._operand(callee.body, _Scope(callee, here, first_argument), here)
            assembler.drop(len(arguments))
        else:
            self._safepoint(assembler.call(self._linkage.functions[name], len(arguments)), NO_GUARD)

    def _safepoint(self, return_offset: int, guard: int) -> None:
        self._safepoints.append(SAFEPOINT.pack(return_offset, self._assembler.depth, guard))
