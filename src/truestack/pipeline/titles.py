"""Gives a profile's nameless functions their titles, while their source text is at hand."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping

from truestack.model.frames import ANONYMOUS, Function, Kind
from truestack.model.profile import Profile
from truestack.model.retitling import named_functions, retitled, top_level_title
from truestack.model.source_versions import unversioned
from truestack.symbols.source_text import SourceText

_UNTYPED = re.compile(r"\.[cm]?js\Z|\Anode:")
_NAMELESS = {"lambda": "lambda", "genexpr": "generator"}
_NESTED = re.compile(
    r"(?P<outer>.+?)\.<locals>\.(?:<\w+>\.(?:<locals>\.)?)*<(?P<kind>lambda|genexpr)>\Z"
)


class Titles:
    """Remembers what it has read, so a later window of a recording reads only for new functions."""

    def __init__(self) -> None:
        # By file. A name may come to stand for another text, so each has its text's hash.
        self._known: dict[str, tuple[int, dict[Function, str | None]]] = {}

    def added(self, profile: Profile, texts: Mapping[str, str] | None = None) -> Profile:
        """`texts` are by file, and default to those in the profile."""
        texts = profile.sources if texts is None else texts
        return retitled(profile, self._of(named_functions(profile), texts))

    def _of(self, functions: Iterable[Function], texts: Mapping[str, str]) -> dict[Function, str]:
        titles: dict[Function, str | None] = {}
        by_file: dict[str, list[Function]] = defaultdict(list)
        for function in (each for each in functions if each.title is None):
            file = function.file or ""
            if function.kind is Kind.PYTHON and (nested := _NESTED.match(function.name)):
                outer = nested["outer"].rpartition("<locals>.")[2]
                titles[function] = f"{_NAMELESS[nested['kind']]} in {outer}"
            elif function.kind is not Kind.JS or function.name != ANONYMOUS or not file:
                continue
            elif (function.line, function.column) == (1, 1):
                titles[function] = top_level_title(file)
            elif function.line and function.column:
                by_file[file].append(function)
        for file, its_functions in by_file.items():
            text_hash, known = self._known.get(file, (None, {}))
            if file in texts:
                known = known if text_hash == hash(texts[file]) else {}
                if unread := [each for each in its_functions if each not in known]:
                    known.update(_read(file, texts[file], unread))
                self._known[file] = hash(texts[file]), known
            titles |= {each: known.get(each) for each in its_functions}
        return {function: title for function, title in titles.items() if title}

    def keep_only(self, files: Container[str | None]) -> None:
        self._known = {file: known for file, known in self._known.items() if file in files}


def _read(file: str, text: str, functions: list[Function]) -> Iterator[tuple[Function, str | None]]:
    from truestack.symbols.titles.javascript import titles_at

    source = SourceText(text)
    starts = [source.index(each.line or 0, each.column or 0) for each in functions]
    titles = titles_at(text, starts, has_types=not _UNTYPED.search(unversioned(file)))
    return zip(functions, map(titles.get, starts), strict=True)
