"""The brackets and literals of JavaScript or TypeScript, by which it can be read backwards.

This is no parser: a script may have tens of megabytes, of which a title needs a few lines.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

_LANDMARK = re.compile(r"""[(){}\[\]'"`/]""")
_STRING = re.compile(r"""'(?:[^\\'\n]++|\\\r?.)*+'|"(?:[^\\"\n]++|\\\r?.)*+\"""", re.DOTALL)
_COMMENT = re.compile(r"//[^\n\r]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_PATTERN = re.compile(r"/(?:[^\\/\[\n]|\\.|\[(?:[^\\\]\n]|\\.){0,2000}+\]){1,2000}+/")
_TEMPLATE_TEXT = re.compile(r"(?:[^\\`$]++|\\.|\$(?!\{))*+", re.DOTALL)
_SPACE = re.compile(r"(?:\s++|//[^\n\r]*+|/\*.*?\*/)*+", re.DOTALL)
_WORD = re.compile(r"#?[\w$]+")
_WORD_BEFORE = re.compile(r"[\w$]+#?")
_LONGEST_WORD = 100
_OPENERS = {")": "(", "]": "[", "}": "{"}
# After any other word, a slash divides.
OPERATOR_WORDS = frozenset(
    {"await", "case", "default", "delete", "do", "else", "in", "instanceof", "of", "return"}
    | {"throw", "typeof", "void", "yield"}
)


class Token(NamedTuple):
    """A word, a sign, a literal, or a whole group in brackets, whose `text` is `()`, `[]` or `{}`.

    A literal's `text` is its quote or `//`. At either end of the outline, `text` is empty.
    """

    text: str
    start: int
    end: int

    @property
    def is_word(self) -> bool:
        return _WORD.match(self.text) is not None

    @property
    def is_string(self) -> bool:
        return self.text in ("'", '"', "`")

    @property
    def ends_value(self) -> bool:
        if self.is_word:
            return self.text not in OPERATOR_WORDS
        return self.is_string or self.text in ("()", "[]", "{}", "//")


class Outline:
    """Of the text from `start`, which must be between two tokens, up to about `stop`."""

    def __init__(self, text: str, start: int, stop: int) -> None:
        self.text, self._start = text, start
        # Of groups and literals. One that is still open at `stop` has no end.
        self._ends: dict[int, int] = {}
        self._starts: dict[int, int] = {}
        self._comment_starts: dict[int, int] = {}
        self._opened: list[int] = []
        self._outer: dict[int, int] = {}
        self._scan(stop)

    def before(self, index: int) -> Token:
        text = self.text
        while index > self._start:
            if index in self._comment_starts:
                index = self._comment_starts[index]
            elif not text[index - 1].isspace():
                break
            else:
                index -= 1
        else:
            return Token("", self._start, self._start)
        if index in self._starts:
            return self._unit(self._starts[index], index)
        if word := _WORD_BEFORE.match(text[max(index - _LONGEST_WORD, 0) : index][::-1]):
            return Token(word[0][::-1], index - word.end(), index)
        size = 2 if text.endswith(("=>", "?."), 0, index) else 1
        return Token(text[index - size : index], index - size, index)

    def backwards(self, index: int, most: int) -> Iterator[Token]:
        """Up to and with the bracket that is open there."""
        for _ in range(most):
            yield (token := self.before(index))
            if token.text in ("", "(", "[", "{"):
                return
            index = token.start

    def after(self, index: int) -> Token:
        text = self.text
        index = space.end() if (space := _SPACE.match(text, index)) else index
        if index in self._ends:
            return self._unit(index, self._ends[index])
        if word := _WORD.match(text, index):
            return Token(word[0], index, word.end())
        size = 2 if text.startswith(("=>", "?."), index) else 1
        return Token(text[index : index + size], index, index + size)

    def around(self, index: int) -> int | None:
        """Where the innermost bracket or template is that is open at an index."""
        earlier = bisect_left(self._opened, index)
        opener = self._opened[earlier - 1] if earlier else -1
        while opener >= 0 and self._ends.get(opener, index + 1) <= index:
            opener = self._outer[opener]
        return opener if opener >= 0 else None

    def _unit(self, start: int, end: int) -> Token:
        first = self.text[start]
        return Token({"(": "()", "[": "[]", "{": "{}", "/": "//"}.get(first, first), start, end)

    def _scan(self, stop: int) -> None:
        text, at, stack = self.text, self._start, [-1]
        ends, starts = self._ends, self._starts
        while found := _LANDMARK.search(text, at, stop):
            sign, (start, at) = found[0], found.span()
            if sign in "([{`":
                self._opened.append(start)
                self._outer[start] = stack[-1]
                stack.append(start)
            elif sign in _OPENERS:
                # One that closes nothing is in the text of JSX, or was opened before the outline.
                if stack[-1] >= 0 and text[stack[-1]] == _OPENERS[sign]:
                    opener = stack.pop()
                    ends[opener], starts[at] = at, opener
            elif sign == "/" and (comment := _COMMENT.match(text, start)):
                at = comment.end()
                self._comment_starts[at] = start
            elif literal := self._literal(start):
                at = literal.end()
                ends[start], starts[at] = at, start
            if sign in "`}" and stack[-1] >= 0 and text[stack[-1]] == "`":
                at = plain.end() if (plain := _TEMPLATE_TEXT.match(text, at)) else at
                if text.startswith("`", at):
                    opener, at = stack.pop(), at + 1
                    ends[opener], starts[at] = at, opener

    def _literal(self, start: int) -> re.Match[str] | None:
        text = self.text
        if text[start] != "/":
            # In JSX, as in <p>it's</p>.
            is_apostrophe = text[start - 1 : start].isalpha() and self._follows_name(start)
            return None if is_apostrophe else _STRING.match(text, start)
        last = self.before(start)
        if last.text == "()":
            divides = self.before(last.start).text not in ("if", "while", "for")
        elif last.text == "{}":
            divides = text.startswith("/>", start)
        elif last.text in ("!", "+", "-"):
            # TypeScript's x! / 2, and x++ / 2.
            earlier = self.before(last.start)
            is_suffix = earlier.text == last.text != "!" or (
                last.text == "!" and earlier.ends_value
            )
            divides = is_suffix and earlier.end == last.start
        else:
            divides = last.ends_value or (last.text == "<" and last.end == start)
        return None if divides else _PATTERN.match(text, start)

    def _follows_name(self, index: int) -> bool:
        word = self.before(index)
        return word.end == index and word.ends_value and word.text not in ("from", "import", "as")
