"""Reads a script's `sourceURL` and `sourceMappingURL` comments as V8's scanner does.

One may stand wherever a comment can. The last one counts, and a malformed one cancels the others.
"""

import re
from collections.abc import Iterator

_LINE_ENDS = "\n\r\u2028\u2029"
_SPACES = "\t\v\f \xa0\u1680\u2000-\u200a\u202f\u205f\u3000\ufeff"
_REST_OF_LINE = f"[^{_LINE_ENDS}]*+"
_VALUE = re.compile(f"[{_SPACES}]*+([^{_SPACES}{_LINE_ENDS}]++)[{_SPACES}]*+(?![^{_LINE_ENDS}])")
# V8 ignores this form, but ECMA-426 has it for maps.
_VALUE_IN_BLOCK = re.compile(r"[ \t]*+((?:[^\s*]++|\*(?!/))++)[ \t]*+\*/")
_OPENING = re.compile(f"/[/*][#@][{_SPACES}]")
_OPENING_LENGTH = len("//# ")

_TOKENS = (
    rf"(?P<comment>//{_REST_OF_LINE}|/\*.*?(?:\*/|\Z))|\A#!{_REST_OF_LINE}"
    r"""|"(?:[^"\\\n\r]++|\\\r\n|\\.)*+"|'(?:[^'\\\n\r]++|\\\r\n|\\.)*+'"""
)
_IN_CODE = re.compile(rf"(?=[/#\"'`])(?:{_TOKENS}|[/`])", re.DOTALL)
_IN_SUBSTITUTION = re.compile(rf"{_TOKENS}|[/`{{}}]", re.DOTALL)
_TEMPLATE_TEXT = re.compile(r"(?:[^`\\$]++|\\.|\$(?!\{))*+(\$\{|`)?", re.DOTALL)
_REGEXP_BODY = re.compile(r"(?:[^/\\\[\n\r]++|\\.|\[(?:[^\]\\\n\r]++|\\.)*+\])++/")
_KEYWORD_BEFORE_VALUE = re.compile(
    r"(?<![\w$.#])(?:await|case|delete|do|else|in|instanceof|new|of|return|throw|typeof|void"
    r"|yield)\Z"
)
_KEYWORD_BEFORE_CONDITION = re.compile(r"(?<![\w$.#])(?:if|for|while|with)\s*\Z")
_LONGEST_KEYWORD, _LONGEST_CONDITION = 16, 500


def source_url(script: str) -> str | None:
    return _last_value(script, "sourceURL=", in_blocks=False)


def map_url(script: str) -> str | None:
    return _last_value(script, "sourceMappingURL=", in_blocks=True)


def _last_value(script: str, keyword: str, in_blocks: bool) -> str | None:
    if keyword not in script:
        return None
    values: dict[int, str | None] = {}
    for mention in re.finditer(keyword, script):
        start = mention.start() - _OPENING_LENGTH
        if start < 0 or not _OPENING.match(script, start):
            continue
        if script.startswith("//", start):
            value = _VALUE.match(script, mention.end())
            values[start] = value[1] if value else None
        elif in_blocks and (value := _VALUE_IN_BLOCK.match(script, mention.end())):
            values[start] = value[1]
    if not any(values.values()):
        return None
    last = max(values)
    if _is_plainly_a_comment(script, last):
        return values[last]
    real = [start for start in _comment_starts(script, last) if start in values]
    return values[real[-1]] if real else None


def _is_plainly_a_comment(script: str, start: int) -> bool:
    """Spares the usual script a scan: this starts a line, and nothing after it closes anything."""
    before = script[max(start - 3, 0) : start]
    starts_line = before.endswith("\n") and "\\" not in before
    return starts_line and script.find("`", start) < 0 and script.find("*/", start) < 0


def _comment_starts(script: str, last: int) -> Iterator[int]:
    # For each `${` that is open, the braces that are open inside it.
    braces: list[int] = []
    at, code_end, regexp_end = 0, 0, -1
    while token := (_IN_SUBSTITUTION if braces else _IN_CODE).search(script, at):
        if token.start() > last:
            return
        if code := script[at : token.start()].rstrip():
            code_end = at + len(code)
        at = token.end()
        if token["comment"]:
            yield token.start()
            continue
        if token[0] == "/":
            may_start = code_end != regexp_end and _expects_value(script, code_end)
            if may_start and (body := _REGEXP_BODY.match(script, at)):
                at = regexp_end = body.end()
        elif token[0] == "{":
            braces[-1] += 1
        elif token[0] == "}" and braces[-1]:
            braces[-1] -= 1
        elif token[0] in "`}" and (text := _TEMPLATE_TEXT.match(script, at)):
            if token[0] == "}":
                braces.pop()
            if text[1] == "${":
                braces.append(0)
            at = text.end()
        code_end = at


def _expects_value(script: str, end: int) -> bool:
    """Whether a slash after the code that ends here starts a regular expression, or divides."""
    last = script[max(end - 1, 0) : end]
    if last == ")":
        depth = 0
        for at in range(end - 1, max(end - _LONGEST_CONDITION, 0), -1):
            depth += (script[at] == ")") - (script[at] == "(")
            if depth == 0:
                return bool(_KEYWORD_BEFORE_CONDITION.search(script, at - _LONGEST_KEYWORD, at))
        return False
    if last.isalnum() or last in ("_", "$"):
        return bool(_KEYWORD_BEFORE_VALUE.search(script, end - _LONGEST_KEYWORD, end))
    return not script.endswith(("]", "'", '"', "`", "++", "--"), 0, end)
