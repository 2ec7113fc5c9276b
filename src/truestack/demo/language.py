"""The example's language: functions of one expression, in a syntax that `ast` can parse."""

import ast
from pathlib import Path
from typing import NamedTuple

from truestack.emit import Function, Script
from truestack.errors import FormatError

MAX_PARAMETERS = 3


class Definition(NamedTuple):
    # What profilers will show: the name, and where the source is.
    function: Function
    parameters: list[str]
    body: ast.expr


Program = dict[str, Definition]


def example() -> Script:
    path = Path(__file__).with_name("program.expr")
    return Script(str(path), path.read_text())


def parse(script: Script) -> Program:
    program = {}
    for statement in ast.parse(script.text or "").body:
        match statement:
            case ast.FunctionDef(name, arguments, [ast.Return(ast.expr() as body)]) if (
                len(arguments.args) <= MAX_PARAMETERS
            ):
                function = Function(name, script, statement.lineno, statement.col_offset + 1)
                program[name] = Definition(function, [each.arg for each in arguments.args], body)
            case _:
                raise FormatError(
                    f"{script.name}:{statement.lineno}: expected a function that has up to"
                    f" {MAX_PARAMETERS} parameters and returns one expression"
                )
    return program


def inlinable(program: Program) -> set[str]:
    """The functions whose calls, followed to the end, meet no recursion."""
    callees = {
        name: {
            ast.unparse(node.func)
            for node in ast.walk(definition.body)
            if isinstance(node, ast.Call)
        }
        for name, definition in program.items()
    }
    found: set[str] = set()
    while more := {name for name in program.keys() - found if callees[name] <= found}:
        found |= more
    return found
