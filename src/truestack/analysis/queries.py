"""Reads the words by which a user names functions, in any option.

The page's search reads them in the same way, in web/src/analysis/search.ts.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from truestack.analysis.sharing import per_profile
from truestack.errors import TruestackError
from truestack.model.frames import Function, Owner
from truestack.model.profile import Profile
from truestack.model.retitling import named_functions
from truestack.model.source_versions import unversioned

_PLACE = re.compile(r"(?P<file>.+?):(?P<line>[0-9]{1,15})(?::(?P<column>[0-9]{1,15}))?", re.DOTALL)
_PATTERN = re.compile(r"/(?P<source>.+)/(?P<flags>i?g?|gi)", re.DOTALL)
_FOLDER = re.compile(r"[\w./@ -]+/", re.ASCII)
_RELATIVE = re.compile(r"\A(?:file://|(?:\.\.?/)+)")
# Reports leave out the middle of a long path.
_GAP = "…/"

_Position = tuple[int, int]


class PatternError(TruestackError):
    """A /regular expression/ is not one."""


class Named(NamedTuple):
    functions: list[Function]
    # The query named a file, which is meant to be one.
    by_file: bool = False


def matches(pattern: str, text: str | None) -> bool:
    """Whether `text` contains the pattern, or fits it whole as a shell wildcard."""
    if text is None:
        return False
    return pattern in text or (("*" in pattern or "?" in pattern) and fnmatchcase(text, pattern))


class FunctionIndex:
    """All the functions that a profile names, whatever its filters have left.

    So the same words mean the same functions in every view of one file.
    """

    def __init__(self, profile: Profile) -> None:
        self.functions = named_functions(profile)
        self._by_name: dict[str, list[Function]] = defaultdict(list)
        self._by_file: dict[str, list[Function]] = defaultdict(list)
        for function in self.functions:
            for name in {function.name, function.label}:
                self._by_name[name].append(function)
            if function.file:
                self._by_file[function.file].append(function)
        self._frames = [*profile.frames, *(at for each in profile.deopts for at in each.stack)]

    def named(self, query: str) -> Named:
        """By the strictest reading that finds any."""
        if query in self._by_name:
            return Named(self._by_name[query])
        readings = self._readings(query.strip()) if query.strip() else ()
        return next((each for each in readings if each.functions), Named([]))

    def in_files_of(self, query: str) -> list[Function]:
        """Those in any file that FILE:LINE may mean, nearest to the line first."""
        if not (place := _PLACE.fullmatch(query.strip())):
            return []
        found = (each for file in self._files(place["file"]) for each in self._by_file[file])
        placed = (each for each in found if each.line)
        line = int(place["line"])
        return sorted(placed, key=lambda f: (f.owner is not Owner.OWN, abs((f.line or 0) - line)))

    def _readings(self, query: str) -> Iterator[Named]:
        yield Named(self._by_name.get(query, []))
        yield Named(self._at_place(query), by_file=True)
        for split in re.finditer(r":| +", query):
            left, right = query[: split.start()], query[split.end() :]
            if split[0] == ":" and right in self._by_name:
                yield Named(self._among(self._by_name[right], left, list), by_file=True)
            elif split[0] != ":" and left in self._by_name:
                # A name and a place, as reports print them.
                yield Named(self._at_place(right, self._by_name[left]), by_file=True)
        yield self._with_text(lambda text: matches(query, text))
        yield self._with_text(lambda text: matches(query.lower(), text.lower()))
        if pattern := _as_pattern(query):
            yield self._with_text(lambda text: pattern.search(text) is not None)

    def _with_text(self, test: Callable[[str], bool]) -> Named:
        names, files = set(filter(test, self._by_name)), set(filter(test, self._by_file))
        found = (
            f for f in self.functions if f.name in names or f.title in names or f.file in files
        )
        return Named(list(found))

    def _at_place(self, query: str, among: list[Function] | None = None) -> list[Function]:
        if not (place := _PLACE.fullmatch(query)):
            return []
        line, column = int(place["line"]), int(place["column"] or 0)
        return self._among(
            self.functions if among is None else among,
            place["file"],
            lambda functions: self._at(functions, line, column),
        )

    def _among(
        self,
        functions: Iterable[Function],
        file: str,
        choose: Callable[[list[Function]], list[Function]],
    ) -> list[Function]:
        """What is chosen in the likeliest of the files that these words may mean."""
        for files in self._likeliest_first(file):
            if chosen := choose([each for each in functions if each.file in files]):
                return chosen
        return []

    def _likeliest_first(self, words: str) -> list[set[str]]:
        """A whole path; or else the user's own files, from the top folder down; or else any."""
        files = self._files(words)
        if whole := {file for file in files if file == words}:
            return [whole, set(files)]
        by_depth: dict[int, set[str]] = defaultdict(set)
        for file in files if _GAP not in words else ():
            if any(each.owner is Owner.OWN for each in self._by_file[file]):
                by_depth[file.count("/")].add(file)
        return [by_depth[depth] for depth in sorted(by_depth)] or [set(files)]

    def _files(self, words: str) -> list[str]:
        head, _, tail = _RELATIVE.sub("", words).rpartition(_GAP)
        ending = "/" + tail.removeprefix("/")
        return [
            file
            for file in self._by_file
            if f"/{file}".endswith(ending) or f"/{unversioned(file)}".endswith(ending)
            if f"/{head}" in f"/{file}"
        ]

    def _at(self, functions: list[Function], line: int, column: int) -> list[Function]:
        """Those that start there; or else run there; or else are the innermost around it."""

        def is_there(at: _Position) -> bool:
            return at[0] == line and column in (0, at[1])

        if starting := [each for each in functions if is_there(_start(each))]:
            return starting
        runs: dict[Function, list[_Position]] = {each: [] for each in functions}
        for frame in self._frames:
            if frame.line and frame.function in runs:
                runs[frame.function].append((frame.line, frame.column or 0))
        if running := [each for each in functions if any(map(is_there, runs[each]))]:
            return running
        # A script's top level is also around all its functions that were never sampled.
        around = [
            each
            for each in functions
            if (1, 1) < _start(each) < (line, column) < max(runs[each], default=(0, 0))
        ]
        innermost = {each.file: _start(each) for each in sorted(around, key=_start)}
        return [each for each in around if _start(each) == innermost[each.file]]


function_index = per_profile(FunctionIndex)


def _start(function: Function) -> _Position:
    return function.line or 0, function.column or 0


def _as_pattern(query: str) -> re.Pattern[str] | None:
    if not (found := _PATTERN.fullmatch(query)) or _FOLDER.fullmatch(query):
        return None
    try:
        return re.compile(found["source"], re.IGNORECASE if "i" in found["flags"] else 0)
    except (re.error, OverflowError, RecursionError) as error:
        raise PatternError(f"{query!r} is no regular expression: {error}") from None
