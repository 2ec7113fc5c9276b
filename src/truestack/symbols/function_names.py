"""Finds where JavaScript or TypeScript text names a function, by looking around its start.

V8 puts a function's start at its parameter list, or at the first token of an arrow function.
"""

import re

IDENTIFIER = re.compile(r"#?(?:[^\W\d]|\$)[\w$]*")

_NAME = rf"(?<![\w$#]){IDENTIFIER.pattern}"
_REACH = 200
_CLASS_REACH = 1 << 20
_FUNCTION = r"(?:async\s+)?function\s*\*?\s*"
# `function name`, `name` of a method, or `a.b.name =` and `name:` before an unnamed function.
_NAMING = re.compile(
    rf"(?P<chain>{_NAME}(?:\s*\.\s*{_NAME})*+)\s*+(?:(?:\|\||\?\?)?[=:]\s*(?:{_FUNCTION}|async\s*)?)?\Z"
)
_KEYWORD = re.compile(rf"(?<![\w$]){_FUNCTION}\Z")
_DECLARATION = re.compile(
    rf"(?:export\s+)?(?:default\s+)?(?:(?:async\s+)?function\b\s*\*?|(?:abstract\s+)?class\b)\s*"
    rf"(?!extends\b|implements\b)({_NAME})"
)
_STARTS_FUNCTION = re.compile(rf"(?:async\b\s*)?(?:function\b|[(<]|{_NAME}\s*=>)")
_BEING_NAMED = re.compile(
    rf"(?!(?:async|class|constructor|function)\b)({_NAME})\s*(?:[(<=:{{]|extends\b|implements\b)"
)
_BINDING = re.compile(
    rf"(?:\b(?:const|let|var)\s+({_NAME})\s*:(?:[^=;\n]|=>)+=|({_NAME})\s*=|[{{,]\s*({_NAME})\s*:)"
    rf"\s*(?:{_FUNCTION}|async\s*)?(?:<[^()]*>)?\Z"
)


def naming_identifiers(text: str, start: int, name: str) -> list[re.Match[str]]:
    """The identifiers from which V8 made `name` for the function that starts at an index."""
    words = set(IDENTIFIER.findall(name))
    if naming := _NAMING.search(text, max(start - _REACH, 0), start):
        chain = list(IDENTIFIER.finditer(text, *naming.span("chain")))
        if chain[-1][0] in words:
            return [each for each in chain if each[0] in words]
    is_constructor = text.startswith("class", start) or text.endswith(
        ("constructor", "constructor "), 0, start
    )
    return _class_name(text, start, name) if is_constructor and name in words else []


def head_start(text: str, start: int) -> int:
    """Where an unnamed function's first token is."""
    keyword = _KEYWORD.search(text, max(start - _REACH, 0), start)
    return keyword.start() if keyword else start


def declared_name(text: str, index: int) -> str | None:
    """The name that a function gets from its declaration or binding, given its first token."""
    if declaration := _DECLARATION.match(text, index):
        return declaration[1]
    if _STARTS_FUNCTION.match(text, index) and (
        binding := _BINDING.search(text, max(index - _REACH, 0), index)
    ):
        return binding[1] or binding[2] or binding[3]
    return None


def name_at(text: str, index: int) -> str | None:
    """The identifier at an index, if it is one that a declaration, a binding or a method names."""
    found = _DECLARATION.match(text, index) or _BEING_NAMED.match(text, index)
    return found[1] if found else None


def _class_name(text: str, start: int, name: str) -> list[re.Match[str]]:
    """A constructor goes by the name of its class, which is the nearest one of that name."""
    word = re.escape(name)
    heading = re.compile(rf"class\s+({word})(?![\w$])|(?<![\w$])({word})\s*=\s*class\b")
    keyword = start + len("class")
    while (keyword := text.rfind("class", max(start - _CLASS_REACH, 0), keyword)) >= 0:
        margin = len(name) + 8
        if found := heading.search(text, max(keyword - margin, 0), keyword + margin + 8):
            return list(IDENTIFIER.finditer(text, *found.span(1 if found[1] else 2)))
    return []
