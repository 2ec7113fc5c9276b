"""Titles the anonymous functions of a JavaScript or TypeScript text."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from truestack.symbols.titles.calls import (
    BODY,
    IIFE,
    SOME_CALLBACK,
    Call,
    Role,
    role_in,
    route_role,
)
from truestack.symbols.titles.heads import Head, Heads
from truestack.symbols.titles.outline import Outline, Token

# A long text is read in sections, each from the last declaration before a multiple of this. So a
# title costs little, and does not depend on which other functions are asked for.
_SECTION, _READ_WHOLE, _FURTHEST_DECLARATION = 1 << 15, 1 << 18, 1 << 20
# Strict, since code that writes code has declarations inside its templates.
_DECLARATIONS = [
    re.compile(
        rf"\n(?:{indent}\}}\)?;?| *\*/|)\r?\n"
        rf"(?={indent}(?:export |async )*(?:{words}) [\w$]+[ (<:])"
    )
    for indent, words in [("", "function|class|var|const"), ("[ \t]{1,4}", "function")]
]
# Far enough for a function's parameters, and mostly for the end of the call that takes it.
_LOOK_AHEAD = 4000
_LONGEST_CHAIN, _LONGEST_TEXT, _LONGEST_MANGLED = 40, 48, 3
_UNBOUND = re.compile(r"\(\s*0\s*,\s*(?:[\w$]+\.)*([\w$]+)\s*\)\Z")
_TYPED_VARIABLE = re.compile(r"\b(?:const|let|var)\s+([\w$]+)\s*:(?:[^=;\n]|=>)+\Z")
_UNSPACED = re.compile(r"[,;={][\w$]")
_ESCAPED_QUOTE = re.compile(r"""\\(['"`\\/])""")


def titles_at(text: str, starts: Iterable[int], *, has_types: bool) -> dict[int, str]:
    """By index. None is given where no function starts, or where nothing true can be said."""
    section_start = cache(lambda number: _section_start(text, number * _SECTION))
    sections: dict[int, list[int]] = defaultdict(list)
    for start in starts:
        if (begins := section_start(start // _SECTION)) is not None:
            sections[begins].append(start)
    titles = {}
    for begins, indexes in sections.items():
        heads = Heads(Outline(text, begins, max(indexes) + _LOOK_AHEAD), has_types=has_types)
        for index in indexes:
            if (head := heads.at(index)) and (title := _Reader(heads, index).title(head)):
                titles[index] = title
    return titles


def _section_start(text: str, before: int) -> int | None:
    if before <= _READ_WHOLE:
        return 0
    earliest = max(before - _FURTHEST_DECLARATION, 0)
    for declaration in _DECLARATIONS:
        for end in range(before, earliest, -_SECTION):
            if found := [each.end() for each in declaration.finditer(text, end - _SECTION, end)]:
                return found[-1]
        if not earliest:
            return 0
    return None


def _is_minified(text: str, index: int) -> bool:
    before = text[max(index - 500, 0) : index].rpartition("\n")[2]
    line = before + text[index : index + 500].partition("\n")[0]
    return len(_UNSPACED.findall(line)) > 2 * line.count(", ") + 12


class _Reader:
    """Reads what stands around one function."""

    def __init__(self, heads: Heads, index: int) -> None:
        self._heads, self._outline, self._text = heads, heads.outline, heads.outline.text
        self._is_minified = _is_minified(self._text, index)
        self._horizon = index + _LOOK_AHEAD

    def title(self, head: Head) -> str | None:
        role = IIFE if self._heads.is_called_at_once(head) else self._role(head)
        if role and role.stands_alone:
            return role.words
        around = [self._role(each) for each in self._heads.around(head.start)]
        outer = next((each for each in around if each and each.stands_alone), None)
        is_direct = bool(around) and outer is around[0]
        telling = (each for each in around if each not in (None, BODY, IIFE, SOME_CALLBACK))
        outer = outer or next(telling, None)
        if outer is None:
            return role.words if role and role not in (BODY, SOME_CALLBACK) else None
        if role is BODY:
            return f"body of {outer.words}" if is_direct else f"function in {outer.words}"
        if role is None and is_direct and self._outline.before(head.start).text in ("return", "=>"):
            return f"function returned by {outer.words}"
        return f"{role.words if role else 'function'} in {outer.words}"

    def _role(self, head: Head) -> Role | None:
        if head.name is None:
            return self._role_at(head.start, head)
        if head.is_method and head.name.text == "constructor":
            name = self._meaningful(self._heads.class_of(head) or "")
        elif head.name.text == "anonymous":
            name = "new Function"
        else:
            name = self._key(head.name) if head.is_method else self._meaningful(head.name.text)
        return Role(name, stands_alone=True) if name else None

    def _role_at(self, start: int, head: Head) -> Role | None:
        """Of the expression that starts at an index, and is the function or wraps it."""
        outline = self._outline
        last, opener = outline.before(start), outline.around(start)
        bracket = "" if opener is None else self._text[opener]
        if last.text == "=":
            target = self._assigned(last)
            return Role(target, stands_alone=True) if target else None
        if last.text == ":" and bracket == "{":
            key = outline.before(last.start)
            name = self._key(key) if outline.before(key.start).text in ("{", ",") else ""
            return Role(name, stands_alone=True) if name else None
        if last.text == "{" and self._text.endswith("=", 0, last.start):
            attribute = outline.before(last.start - 1)
            return Role(f"{attribute.text} callback") if attribute.is_word else None
        if opener is None or bracket != "(" or last.text not in ("(", ","):
            return None
        call, begins = self._call(opener, start, head)
        if call is None:
            return self._role_in_brackets(opener, head) if last.text == "(" else None
        if call.names == ["__name"]:
            # esbuild's way to keep a name.
            return self._role_at(begins, head)
        role = role_in(call)
        is_wrapper = len(call.names) == 1 and not call.is_new and last.text == "("
        return role if role is BODY or not is_wrapper else self._wrapped(role, begins, head)

    def _role_in_brackets(self, opener: int, head: Head) -> Role | None:
        """A function that is called at once does not end up where its result does."""
        outline = self._outline
        group = outline.after(opener)
        if group.text != "()" or group.end > self._horizon:
            starts_statement = outline.before(opener).text in ("", ";", "{", "{}", "!")
            return IIFE if starts_statement else None
        is_called = outline.after(group.end).text in ("(", "()", ".")
        if is_called or outline.before(group.end - 1).text == "()":
            return IIFE if is_called else None
        return self._role_at(opener, head)

    def _wrapped(self, role: Role, begins: int, head: Head) -> Role:
        """As in app.get("/", catchErrors(...)), or in size = memoize(...)."""
        last, opener = self._outline.before(begins), self._outline.around(begins)
        if last.text == "=" and (target := self._assigned(last)):
            return Role(f"{role.words} for {target}", stands_alone=True)
        if last.text == "," and opener is not None and self._text[opener] == "(":
            call, _ = self._call(opener, begins, head)
            return (call and route_role(call)) or role
        return role

    def _call(self, opener: int, argument: int, head: Head) -> tuple[Call | None, int]:
        """The call whose arguments open at an index, and where its expression starts."""
        outline = self._outline
        names: list[str] = []
        route, unbound, begins, arguments = None, None, opener, opener
        token = outline.before(opener)
        for _ in range(_LONGEST_CHAIN):
            token = self._heads.without_types(token)
            earlier = outline.before(token.start)
            is_property = earlier.text in (".", "?.") and not self._text.endswith(
                "..", 0, earlier.end
            )
            if token.text in ("?.", "!") and (earlier.ends_value and earlier.end == token.start):
                token = earlier
                continue
            if token.is_word and (is_property or token.ends_value):
                names.append(token.text if is_property else self._meaningful(token.text))
                route = route or (self._subject(arguments) if token.text == "route" else None)
                begins = token.start
                if not is_property:
                    break
                token = outline.before(earlier.start)
            elif token.text in ("()", "[]", "`"):
                if unbound := _UNBOUND.match(self._text, token.start, token.end):
                    names.append(self._meaningful(unbound[1]))
                    begins = token.start
                    break
                # What a call or an index gives has no name, but test.each(...) is still a test.
                if not names and earlier.text not in ("each", "for", "skipIf", "runIf"):
                    names.append("")
                token, arguments, begins = earlier, token.start, token.start
            else:
                break
        if not names:
            return None, opener
        if outline.before(begins).text in (".", "?.") or not outline.after(begins).is_word:
            names += [""] * (not unbound)
        call = Call(
            names[::-1],
            is_new=outline.before(begins).text == "new",
            subject=self._subject(opener),
            route=route,
            is_last=self._is_last(argument),
            parameters=self._text[head.parameters.start : head.parameters.end][:200],
        )
        return call, begins

    def _is_last(self, argument: int) -> bool:
        """So it counts if its end is out of sight: middleware that is written in place is short."""
        token = self._outline.after(argument)
        while token.end <= self._horizon and token.text not in ("", ")", "(", "[", "{", "`"):
            following = self._outline.after(token.end)
            if token.text == "," and self._outline.before(token.start).text in ("{}", "()"):
                return following.text == ")"
            token = following
        return True

    def _subject(self, opener: int) -> str | None:
        first = self._outline.after(opener + 1)
        is_whole = first.is_string and self._outline.after(first.end).text in (",", ")")
        return self._string(first) if is_whole else None

    def _assigned(self, equals: Token) -> str:
        """What stands left of `=`, or nothing if that is no plain target."""
        outline, text = self._outline, self._text
        end = equals.start - 2 * text.endswith(("||", "??"), 0, equals.start)
        if typed := _TYPED_VARIABLE.search(text, max(end - 200, 0), end):
            return typed[1]
        token, parts = outline.before(end), list[str]()
        while (token.is_word or token.text == "[]") and len(parts) < _LONGEST_CHAIN:
            earlier = outline.before(token.start)
            if token.text == "[]":
                parts.append(self._key(token) or "[…]")
                token = earlier
            elif earlier.text == ".":
                parts.append(f".{token.text}")
                token = outline.before(earlier.start)
            elif token.text in ("const", "let", "var") or earlier.text == ":":
                return ""
            else:
                parts.append(self._meaningful(token.text))
                break
        target = "".join(reversed(parts)).removeprefix(".")
        return "" if target.startswith("[") or len(target) > 2 * _LONGEST_TEXT else target

    def _key(self, token: Token) -> str:
        if token.is_string:
            return self._string(token)
        if token.text != "[]":
            return token.text if token.is_word and not token.text[0].isdigit() else ""
        key = " ".join(self._text[token.start : token.end].split())
        is_noise = self._is_minified and not key.startswith(("[Symbol.", '["'))
        return "" if is_noise or len(key) > _LONGEST_TEXT else key

    def _string(self, token: Token) -> str:
        written = self._text[token.start + 1 : min(token.end - 1, token.start + 4 * _LONGEST_TEXT)]
        words = " ".join(_ESCAPED_QUOTE.sub(r"\1", written).split())
        return words if len(words) <= _LONGEST_TEXT else words[: _LONGEST_TEXT - 1] + "…"

    def _meaningful(self, variable: str) -> str:
        """A minifier renames variables, and leaves properties as they are."""
        return "" if self._is_minified and len(variable) <= _LONGEST_MANGLED else variable
