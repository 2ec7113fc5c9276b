"""Finds where a Python file defines its functions, since CPython's perf map does not say.

The file may be of a newer Python than ours, so it is scanned rather than parsed.
"""

import re

MODULE = "<module>"

_TOKEN = re.compile(
    r"""\#[^\n]*
    | '''(?:\\.|[^\\])*?(?:'''|\Z) | \"\"\"(?:\\.|[^\\])*?(?:\"\"\"|\Z)
    | '(?:\\.|[^\\'\n])*+'? | "(?:\\.|[^\\"\n])*+"?
    | \\\n
    | (?P<opens>[(\[{]) | (?P<closes>[)\]}])
    | \n(?P<indent>[ \t]*+)(?![\n\#\f])(?:(?:async[ \t]+)?(?P<word>def|class)[ \t]+(?P<name>\w+))?
    """,
    re.VERBOSE | re.DOTALL,
)


def start_lines(text: str) -> dict[str, int | None]:
    """The line of each `def` and `class` by qualified name; None for a name that is used twice."""
    text = "\n" + text.replace("\r\n", "\n")
    lines: dict[str, int | None] = {MODULE: 1}
    scopes = [(-1, "")]
    brackets = line = counted = 0
    for token in _TOKEN.finditer(text):
        brackets = max(0, brackets + bool(token["opens"]) - bool(token["closes"]))
        if token["indent"] is None or (brackets and not token["name"]):
            continue
        brackets, indent = 0, len(token["indent"].expandtabs())
        while scopes[-1][0] >= indent:
            scopes.pop()
        if token["name"]:
            line += text.count("\n", counted, token.end())
            counted, name = token.end(), scopes[-1][1] + token["name"]
            lines[name] = None if name in lines else line
            scopes.append((indent, name + (".<locals>." if token["word"] == "def" else ".")))
    return lines
