"""Makes routes of the paths that no framework has named, in bounded number."""

import re

OTHER = "(other)"

_ORIGIN = re.compile(r"\A[a-zA-Z][\w+.-]*://[^/]*")
_PARAMETERS = re.compile(r";[^/]*|[?#].*", re.DOTALL)
_ID = re.compile(
    r"[\d.,:_-]*\d[\d.,:_TZ-]*"  # numbers, dates and addresses
    r"|(?=.*\d)[\da-fA-F-]{8,}|[\da-fA-F-]{24,}"  # hashes and UUIDs
    r"|(?=(?:.*\d){4}).{8,}|(?=.*\d)[^.]{20,}|.{41,}"  # tokens
    r"|.*(?:@|%40).*",
    re.DOTALL,
)
_DEEPEST = 8
# More different words than this in one place are taken for names, as of users or files.
_MOST_FIRST_WORDS, _MOST_WORDS = 64, 24
_MOST_PREFIXES = 1000


class Paths:
    """Those of one recording. A path gets the same route each time."""

    def __init__(self) -> None:
        self._words_after: dict[str, set[str]] = {}

    def route(self, method_and_path: str) -> str:
        method, _, target = method_and_path.partition(" ")
        if target != "*" and not (target.startswith("/") or _ORIGIN.match(target)):
            return f"{method} {OTHER}"
        segments = [
            each for each in _PARAMETERS.sub("", _ORIGIN.sub("", target)).split("/") if each
        ]
        prefix = ""
        for segment in segments[:_DEEPEST]:
            prefix += "/" + self._word(prefix, segment)
        return f"{method} {prefix or '/'}{'/…' if len(segments) > _DEEPEST else ''}"

    def _word(self, prefix: str, segment: str) -> str:
        if _ID.fullmatch(segment):
            return ":id"
        if prefix not in self._words_after and len(self._words_after) >= _MOST_PREFIXES:
            return "*"
        words = self._words_after.setdefault(prefix, set())
        if len(words) < (_MOST_WORDS if prefix else _MOST_FIRST_WORDS):
            words.add(segment)
        return segment if segment in words else "*"
