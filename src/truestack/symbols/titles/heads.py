"""Finds the heads of functions in an outline: that at a position, and those around it."""

from collections.abc import Iterator
from typing import NamedTuple

from truestack.symbols.titles.outline import OPERATOR_WORDS, Outline, Token

_LONGEST_TYPE, _LONGEST_EXPRESSION, _DEEPEST = 60, 200, 60
_CONTROL = frozenset({"if", "for", "while", "switch", "catch", "with", "await"})
_STATEMENT = frozenset(
    {";", "const", "let", "var", "return", "if", "else", "for", "while", "do", "try", "finally"}
    | {"case", "throw", "class", "interface", "enum", "namespace", "export", "import"}
)
_CONTINUES = frozenset({"as", "satisfies", "in", "instanceof"})
_IN_TYPES = frozenset({".", "<", ">", "|", "&", ",", "=>", "void", "typeof", "const"})


class Head(NamedTuple):
    # Of its first token.
    start: int
    # A group, or the one word of an arrow function.
    parameters: Token
    # Of a declaration, or a method's key.
    name: Token | None = None
    is_method: bool = False


class Heads:
    def __init__(self, outline: Outline, *, has_types: bool) -> None:
        self.outline, self._has_types = outline, has_types

    def at(self, index: int) -> Head | None:
        """V8 gives a function's parameters, but a source map may give any token of its head."""
        outline = self.outline
        token = outline.after(index)
        for _ in range(_LONGEST_TYPE):
            if (head := self._with_parameters(token)) and head.start <= outline.after(index).start:
                return head
            if not (token.is_word or token.text in ("*", "<", ">", ",", "[]")):
                break
            token = outline.after(token.end)
        # A minifier drops the brackets around one parameter.
        opener = outline.before(index)
        return self._with_parameters(outline.after(opener.start)) if opener.text == "(" else None

    def around(self, index: int) -> Iterator[Head]:
        """Innermost first."""
        outline = self.outline
        for _ in range(_DEEPEST):
            if arrow := self._arrow_before(index):
                head = self._of_arrow(arrow)
                index = arrow.start
            elif (opener := outline.around(index)) is None:
                return
            else:
                head = self._of_body(opener) if outline.text[opener] == "{" else None
                index = opener
            if head:
                yield head
                index = head.start

    def class_of(self, method: Head) -> str | None:
        body = self.outline.around(method.start) or 0
        for token in self.outline.backwards(body, _LONGEST_TYPE):
            if token.text == "class":
                name = self.outline.after(token.end)
                return name.text if name.is_word and name.text != "extends" else None
        return None

    def is_called_at_once(self, head: Head) -> bool:
        """Without brackets around it, as in function () {}()."""
        body = self.outline.after(head.parameters.end)
        return body.text == "{}" and self.outline.text.startswith("(", body.end)

    def without_types(self, token: Token) -> Token:
        """The token before `<...>`, if this one ends that."""
        if token.text == ">" and self._has_types:
            depth = 0
            for each in self.outline.backwards(token.end, _LONGEST_TYPE):
                depth += (each.text == ">") - (each.text == "<")
                if not depth:
                    return self.outline.before(each.start)
        return token

    def _with_parameters(self, token: Token) -> Head | None:
        if token.text != "()" and not token.is_word:
            return None
        following = self.outline.after(token.end)
        if following.text == "=>":
            return self._arrow_head(token)
        if token.text != "()":
            return None
        if following.text == ":" and self._has_types:
            for _ in range(_LONGEST_TYPE):
                following = self.outline.after(following.end)
                is_arrow = following.text == "=>"
                if is_arrow or following.text in ("{", "{}"):
                    head = self._of_arrow(following) if is_arrow else self._of_body(following.start)
                    if head and head.parameters == token:
                        return head
            return None
        return self._of_body(following.start) if following.text in ("{", "{}") else None

    def _arrow_before(self, index: int) -> Token | None:
        """That of the function whose body is the expression that goes on at an index."""
        later = self.outline.after(index)
        for token in self.outline.backwards(index, _LONGEST_EXPRESSION):
            if token.text == "=>":
                return token
            if token.text == "," or self._ends_statement(token, later):
                return None
            later = token
        return None

    def _ends_statement(self, token: Token, later: Token) -> bool:
        if token.text in _STATEMENT:
            return self.outline.before(token.start).text != "."
        if not (token.ends_value and (later.is_word or later.text == "@")):
            return False
        is_apart = token.text == "{}" or "\n" in self.outline.text[token.end : later.start]
        return is_apart and later.text not in _CONTINUES

    def _of_arrow(self, arrow: Token) -> Head | None:
        last = self.outline.before(arrow.start)
        typed = self._before_return_type(arrow.start)
        # Not the call in `a ? f(x) : y => 0`.
        if typed and not self._is_called(typed):
            return self._arrow_head(typed)
        return self._arrow_head(last) if last.is_word or last.text == "()" else None

    def _is_called(self, group: Token) -> bool:
        callee = self.outline.before(group.start)
        return callee.ends_value and callee.text != "async"

    def _arrow_head(self, parameters: Token) -> Head:
        first = self.outline.before(parameters.start)
        earlier = self.without_types(first)
        start = parameters.start if earlier == first else self.outline.after(earlier.end).start
        return Head(earlier.start if earlier.text == "async" else start, parameters)

    def _of_body(self, brace: int) -> Head | None:
        outline = self.outline
        parameters = self._before_return_type(brace) or outline.before(brace)
        if parameters.text != "()":
            return None
        name = self.without_types(outline.before(parameters.start))
        if keyword := self._function_keyword(name):
            return Head(keyword.start, parameters)
        if not (name.is_word or name.is_string or name.text == "[]"):
            return None
        earlier = outline.before(name.start)
        if keyword := self._function_keyword(earlier):
            return Head(keyword.start, parameters, name)
        if name.text in _CONTROL or earlier.text in (".", "extends"):
            return None
        start = earlier.start if earlier.text in ("async", "*") else name.start
        return Head(start, parameters, name, is_method=True)

    def _function_keyword(self, last: Token) -> Token | None:
        """The first token of `async function*`, given its last."""
        keyword = self.outline.before(last.start) if last.text == "*" else last
        if keyword.text != "function":
            return None
        earlier = self.outline.before(keyword.start)
        return earlier if earlier.text == "async" else keyword

    def _before_return_type(self, end: int) -> Token | None:
        """The parameters, if `(...): Type` ends here."""
        if not self._has_types:
            return None
        for count, token in enumerate(self.outline.backwards(end, _LONGEST_TYPE)):
            if token.text == ":":
                parameters = self.outline.before(token.start)
                return parameters if count and parameters.text == "()" else None
            # A type does not end in a sign, and holds no statement.
            if token.text in _IN_TYPES and (count or token.text in (">", "void")):
                continue
            is_keyword = token.text in _STATEMENT | OPERATOR_WORDS | _CONTROL | {"function"}
            is_attached = token.text in ("()", "{}") and self._is_called(token)
            is_body = token.text == "{}" and self.outline.before(token.start).text in (">", "void")
            if is_keyword or is_attached or is_body or not token.ends_value:
                return None
        return None
