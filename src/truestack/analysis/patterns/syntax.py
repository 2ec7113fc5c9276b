"""Parses a JavaScript regular expression, as far as its running time depends on it.

A profile has a pattern without its flags. So case counts, and a dot matches no line break.
"""

import re
from typing import NamedTuple

# A set of characters is a number with a bit for each UTF-16 unit, and then a few for the Unicode
# properties, each of which is taken to share nothing with any other.
_UNITS, _PROPERTIES = 1 << 16, 64
EVERYTHING = (1 << _UNITS + _PROPERTIES) - 1
_DEEPEST = 50


class UnknownSyntaxError(Exception):
    pass


class Characters(NamedTuple):
    members: int


class Series(NamedTuple):
    parts: "tuple[Node, ...]"


class Choice(NamedTuple):
    options: "tuple[Node, ...]"


class Repeat(NamedTuple):
    body: "Node"
    least: int
    most: int | None
    # Its text, with the quantifier.
    text: str


class Check(NamedTuple):
    """It may fail, and is taken to consume nothing: an anchor, a lookaround or a backreference."""

    is_start: bool = False
    # What a lookaround matches.
    body: "Node | None" = None


Node = Characters | Series | Choice | Repeat | Check


def _between(first: int, last: int) -> int:
    return (1 << max(last - first + 1, 0)) - 1 << first


def _of(characters: str) -> int:
    return sum(1 << ord(each) for each in characters)


_LINE_ENDS = _of("\n\r\u2028\u2029")
_DIGITS = _between(ord("0"), ord("9"))
_WORD = _DIGITS | _between(ord("a"), ord("z")) | _between(ord("A"), ord("Z")) | _of("_")
_SPACE = _LINE_ENDS | _of("\t\v\f \xa0\u1680\u202f\u205f\u3000\ufeff") | _between(0x2000, 0x200A)
_ESCAPES = {
    "d": _DIGITS,
    "w": _WORD,
    "s": _SPACE,
    "D": EVERYTHING ^ _DIGITS,
    "W": EVERYTHING ^ _WORD,
    "S": EVERYTHING ^ _SPACE,
    **dict(zip("tnvfr0b", map(_of, "\t\n\v\f\r\0\b"), strict=True)),
}
_QUANTIFIER = re.compile(r"(?:([*+?])|\{([0-9]{1,9})(,([0-9]{0,9}))?\})\??")
_COUNTS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_GROUP = re.compile(r"\((?:\?(?:(<?[=!])|<[^>]*>|[ims-]*:))?")
_CHECK = re.compile(r"[$^]|\\(?:[bB]|[1-9][0-9]*|k<[^>]*>)")
_ESCAPE = re.compile(
    r"\\(?:(?P<hex>x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|u\{[0-9a-fA-F]{1,6}\})|c(?P<control>[a-zA-Z])"
    r"|(?P<property>[pP]\{[^}]*\})|(?P<other>.))",
    re.DOTALL,
)


def parse(pattern: str) -> Node:
    """Raises UnknownSyntaxError."""
    parser = _Parser(pattern)
    node = parser.choice(depth=0)
    if parser.at < len(pattern):
        raise UnknownSyntaxError("a group is closed twice")
    return node


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, self.at = text, 0
        self._properties: dict[str, int] = {}

    def choice(self, depth: int) -> Node:
        if depth > _DEEPEST:
            raise UnknownSyntaxError("groups are nested too deeply")
        options = [self._series(depth)]
        while self._skips("|"):
            options.append(self._series(depth))
        return Choice(tuple(options))

    def _series(self, depth: int) -> Node:
        parts = []
        while self._text[self.at : self.at + 1] not in ("", "|", ")"):
            start, node = self.at, self._atom(depth)
            if quantifier := self._take(_QUANTIFIER):
                sign, least, comma, most = quantifier.groups()
                counts = _COUNTS.get(sign) or (
                    int(least),
                    int(most or least) if most or not comma else None,
                )
                node = Repeat(node, *counts, self._text[start : self.at])
            parts.append(node)
        return Series(tuple(parts))

    def _atom(self, depth: int) -> Node:
        if group := self._take(_GROUP):
            body = self.choice(depth + 1)
            if not self._skips(")"):
                raise UnknownSyntaxError("a group is not closed")
            return Check(body=body) if group[1] else body
        if check := self._take(_CHECK):
            return Check(is_start=check[0] == "^")
        if self._skips("."):
            return Characters(EVERYTHING ^ _LINE_ENDS)
        return Characters(self._class() if self._skips("[") else self._character())

    def _class(self) -> int:
        is_negated, members = self._skips("^"), 0
        while not self._skips("]"):
            first = self._character()
            if not self._text.startswith("-]", self.at) and self._skips("-"):
                last = self._character()
                is_range = first.bit_count() == last.bit_count() == 1
                span = _between(first.bit_length() - 1, last.bit_length() - 1)
                first = span if is_range else first | last | _of("-")
            members |= first
        return EVERYTHING ^ members if is_negated else members

    def _character(self) -> int:
        if escape := self._take(_ESCAPE):
            if digits := escape["hex"]:
                return _unit(int(digits[1:].strip("{}"), 16))
            if control := escape["control"]:
                return _unit(ord(control) % 32)
            if named := escape["property"]:
                number = self._properties.setdefault(named[1:], len(self._properties))
                members = 1 << _UNITS + number % _PROPERTIES
                return members if named[0] == "p" else EVERYTHING ^ members
            return _ESCAPES.get(escape["other"]) or _unit(ord(escape["other"]))
        if self.at == len(self._text):
            raise UnknownSyntaxError("a class is not closed")
        self.at += 1
        return _unit(ord(self._text[self.at - 1]))

    def _skips(self, character: str) -> bool:
        found = self._text.startswith(character, self.at)
        self.at += found
        return found

    def _take(self, token: re.Pattern[str]) -> re.Match[str] | None:
        if found := token.match(self._text, self.at):
            self.at = found.end()
        return found


def _unit(code: int) -> int:
    """A character beyond 16 bits stands as one of the surrogates."""
    return 1 << (code if code < _UNITS else 0xD800 + code % 0x800)
