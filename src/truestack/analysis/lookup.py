"""Finds the function that a user means."""

import difflib
import re
from collections.abc import Callable, Iterator

from truestack.analysis.selection import SelectionError, matches
from truestack.analysis.totals import function_totals
from truestack.model.frames import ANONYMOUS, Function
from truestack.model.profile import Profile

_PLACE = re.compile(r"(?P<file>.+?):(?P<line>\d{1,18})(:(?P<column>\d{1,18}))?", re.DOTALL)


def matching_functions(profile: Profile, query: str) -> list[Function]:
    """The best matches for NAME, FILE:NAME or FILE:LINE[:COLUMN], the hottest first."""
    known = _known(profile)
    return next(filter(None, (list(filter(test, known)) for test in _tests(profile, query))), [])


def find_functions(profile: Profile, query: str) -> list[Function]:
    """As `matching_functions`, but to find none is an error."""
    if found := matching_functions(profile, query):
        return found
    close = difflib.get_close_matches(query, {function.name for function in _known(profile)})
    if close:
        remedy = f"did you mean {' or '.join(map(repr, close))}?"
    else:
        remedy = "--functions, in place of --lines, lists those that were"
    raise SelectionError(f"no function that matches {query!r} was sampled; {remedy}")


def query_for(profile: Profile, function: Function) -> str:
    """The shortest words by which an option finds this function and no other. Not yet quoted."""
    parts = (function.file or "").split("/")
    tails = ["/".join(parts[at:]) for at in reversed(range(len(parts)))] if function.file else []
    spellings = [function.name] if function.name != ANONYMOUS else []
    for tail in tails:
        spellings += [f"{tail}:{function.line}", f"{tail}:{function.line}:{function.column}"]
    usable = (each for each in spellings if each.isprintable())
    exact = (each for each in usable if matching_functions(profile, each) == [function])
    return next(exact, function.name)


def _known(profile: Profile) -> list[Function]:
    sampled = [each.function for each in function_totals(profile)]
    in_deopts = [frame.function for deopt in profile.deopts for frame in deopt.stack]
    return list(dict.fromkeys(sampled + in_deopts))


def _tests(profile: Profile, query: str) -> Iterator[Callable[[Function], bool]]:
    """Ways to read the query, from the strictest."""
    yield lambda function: function.name == query
    if place := _PLACE.fullmatch(query):
        file, line = place["file"], int(place["line"])
        column = int(place["column"]) if place["column"] else None
        yield lambda f: f.line == line and column in (None, f.column) and _is_in(f, file)
        running = {frame.function for frame in profile.frames if frame.line == line}
        yield lambda function: function in running and _is_in(function, file)
    for colon in re.finditer(":", query):
        file, name = query[: colon.start()], query[colon.end() :]
        yield lambda f, file=file, name=name: f.name == name and _is_in(f, file)  # type: ignore[misc]
    # A method without its class, or a C++ function without its namespace and parameters.
    bare = re.compile(rf"(^|[.: ]){re.escape(query)}($|[(<])")
    yield lambda function: bare.search(function.name) is not None
    yield lambda function: matches(query.casefold(), function.name.casefold())


def _is_in(function: Function, file: str) -> bool:
    return f"/{function.file}".endswith("/" + file.removeprefix("./").removeprefix("/"))
