"""Writes a Node program, from a seed, together with its call graph.

Functions sit in layers and call only the next layer down. So a path with a function skipped,
doubled or invented is never also a true path.
"""

import random
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.truth.constructs import CALLS, DATA, FORMS, RECURSION_DEPTH, WORK

ROOT = "main"
# The one function of Node's that a program calls. Wall time would let a busy machine change tiers.
CLOCK = "cpuUsage"
_LAYER_WIDTHS = (6, 9, 12, 14, 16)
_PLAIN_SHARE = 0.5


@dataclass
class Function:
    name: str
    form: str
    file: str
    work: str | None = None
    callees: list["Function"] = field(default_factory=list)
    # Filled in when the function is written.
    source: str = ""
    lines: range = range(0)
    call_lines: dict[str, int] = field(default_factory=dict)

    @property
    def depth(self) -> int:
        """How many frames of this function stand above one of its callees."""
        return RECURSION_DEPTH if self.form == "recursive" else 1


@dataclass(frozen=True)
class Program:
    """`node entry MILLISECONDS` stays inside `main` until it has used that much CPU time."""

    entry: Path
    functions: dict[str, Function]


def generate(seed: int, folder: Path) -> Program:
    rng = random.Random(seed)
    layers = _plan(rng)
    main = Function(ROOT, "plain", "main.js", callees=layers[0])
    functions = [main, *(function for layer in layers for function in layer)]
    folder.mkdir(parents=True, exist_ok=True)
    for file in dict.fromkeys(function.file for function in functions):
        members = [function for function in functions if function.file == file]
        (folder / file).write_text(_module(rng, file, members))
    return Program(folder / main.file, {function.name: function for function in functions})


def _plan(rng: random.Random) -> list[list[Function]]:
    layers: list[list[Function]] = []
    file_number = 0
    for level, width in enumerate(_LAYER_WIDTHS):
        # Neighbouring layers sometimes share a file. Files never require each other in a cycle.
        file_number += level == 0 or rng.random() < 0.7
        layers.append(
            [
                Function(f"f{level + 1}_{index}", _form(rng), f"part{file_number}.js")
                for index in range(width)
            ]
        )
    for layer, below in zip(layers, [*layers[1:], []], strict=True):
        for function in layer:
            if below and (layer is layers[0] or rng.random() < 0.85):
                function.callees = rng.sample(below, rng.choice((1, 1, 2, 2, 3)))
            if not function.callees or rng.random() < 0.3:
                function.work = rng.choice(list(WORK))
    return layers


def _form(rng: random.Random) -> str:
    return "plain" if rng.random() < _PLAIN_SHARE else rng.choice(list(FORMS))


def _module(rng: random.Random, file: str, members: list[Function]) -> str:
    imports = {callee.name: callee.file for each in members for callee in each.callees}
    lines = ["'use strict';", *DATA.splitlines()]
    lines += [
        f"const {{ {name} }} = require('./{home}');"
        for name, home in imports.items()
        if home != file
    ]
    for function in members:
        lines.append("")
        _append_function(rng, function, lines)
    if members[0].name == ROOT:
        lines.append(f"{ROOT}(process.{CLOCK}().user + 1000 * process.argv[2]);")
    else:
        lines.append(f"module.exports = {{ {', '.join(each.name for each in members)} }};")
    return "\n".join(lines) + "\n"


def _append_function(rng: random.Random, function: Function, lines: list[str]) -> None:
    start = len(lines)
    head, tail = FORMS[function.form]
    statements = [
        (callee.name, rng.choice(CALLS[callee.form]).replace("NAME", callee.name))
        for callee in function.callees
    ]
    if function.name == ROOT:
        # Each callee gets the same time, whatever one call of it costs.
        head = (
            f"function {ROOT}(end) {{",
            "  let s = 1;",
            f"  while (process.{CLOCK}().user < end) {{",
        )
        tail = ("  }", "  return s;", "}")
        turn = (
            "  for (const stop = Date.now() + 4; Date.now() < stop; ) for (let x = 0; x < 40; x++)"
        )
        statements = [(name, f"{turn} {{ {call} }}") for name, call in statements]
    elif function.work:
        statements.insert(rng.randint(0, len(statements)), ("", WORK[function.work]))
    lines += [line.replace("NAME", function.name) for line in head]
    if function.depth > 1:
        function.call_lines[function.name] = start + 2
    for name, statement in statements:
        lines.append(f"  {statement}")
        if name:
            function.call_lines[name] = len(lines)
    lines += [line.replace("NAME", function.name) for line in tail]
    function.lines = range(start + 1, len(lines) + 1)
    function.source = "\n".join(lines[start:])
