"""Finds the one function that a user means, and the words that mean a given one."""

import difflib
import re
import shlex
from collections.abc import Iterator, Sequence

from truestack.analysis.queries import function_index, matches
from truestack.analysis.selection import SelectionError
from truestack.analysis.totals import function_totals
from truestack.errors import TruestackError
from truestack.formats.text import printable
from truestack.model.frames import ANONYMOUS, Function
from truestack.model.profile import Profile
from truestack.model.retitling import script_name
from truestack.model.source_versions import unversioned

_CHOICES_SHOWN = 8
# A longer name is more trouble to type than a place.
_LONGEST_TYPED = 40


class AmbiguityError(TruestackError):
    """A place is in several files, and none of them is the likeliest."""


def matching_functions(profile: Profile, query: str) -> list[Function]:
    """Those that a query names best, of those that were sampled, the hottest first."""
    named = set(function_index(profile).named(query).functions)
    found = [each for each in _known(profile) if each in named]
    # A method without its class, or a C++ function without its namespace and parameters.
    words = query.strip()
    bare = re.compile(rf"(^|[.: ]){re.escape(words)}($|[(<])")
    return (
        [each for each in found if bare.search(each.name) or each.title == words]
        or [each for each in found if matches(words.lower(), each.name.lower())]
        or found
    )


def find_functions(profile: Profile, query: str) -> list[Function]:
    """As `matching_functions`, but it is an error to find none, or a place in several files."""
    found, index = matching_functions(profile, query), function_index(profile)
    if len(files := {unversioned(f.file or "") for f in found}) > 1 and index.named(query).by_file:
        choices = _choices(profile, found)
        raise AmbiguityError(f"{query!r} is in {len(files)} files; choose one of:{choices}")
    if found:
        return found
    known = set(_known(profile))
    names = {name for function in known for name in (function.name, function.label)}
    if nearby := [each for each in index.in_files_of(query) if each in known]:
        remedy = f"the nearest are:{_choices(profile, nearby)}"
    elif close := difflib.get_close_matches(query, names):
        remedy = f"did you mean {' or '.join(map(repr, close))}?"
    else:
        remedy = "--functions, in place of --lines, lists those that were"
    raise SelectionError(f"no function that matches {query!r} was sampled; {remedy}")


def query_for(profile: Profile, function: Function) -> str:
    """The plainest words by which any option finds this function and no other. Not yet quoted."""
    index, spellings = function_index(profile), list(filter(str.isprintable, _spellings(function)))
    # Some differ in nothing that can be typed.
    best, fewest = function.label, len(index.functions) + 1
    for words in spellings:
        if function in (named := index.named(words).functions) and len(named) < fewest:
            best, fewest = words, len(named)
        if fewest == 1:
            break
    return best


def choice(profile: Profile, function: Function) -> str:
    """The option that shows a function's lines, and what the option does not say of it."""
    query = query_for(profile, function)
    about = script_name(function.file or "") if query == function.label else function.label
    return f"--lines {shlex.quote(query)}" + f"  ({about})" * bool(about)


def _spellings(function: Function) -> Iterator[str]:
    label, parts = function.label, function.file.split("/") if function.file else []
    is_handy = label != ANONYMOUS and len(label) <= _LONGEST_TYPED and '"' not in label
    is_script = function.title and (function.line, function.column) == (1, 1)
    if (is_handy and not is_script) or not function.line:
        yield label
    tails = ["/".join(parts[-count:]) for count in range(1, len(parts) + 1)]
    if function.line:
        place = f"{function.line}:{function.column or 0}"
        yield from (f"{file}:{function.line}" for file in tails)
        yield from (f"{file}:{place}" for file in tails)
        # Its title may be its own name in another isolate, where V8 still knew that.
        yield from (f"{x} {file}:{place}" for x in (label, function.name) for file in tails[-1:])
    yield from (f"{file}:{label}" for file in tails)
    # For a name with characters that cannot be typed.
    yield "".join(each if each.isprintable() and each not in "*[" else "?" for each in label)


def _choices(profile: Profile, functions: Sequence[Function]) -> str:
    shown = functions[:_CHOICES_SHOWN]
    rows = [printable(choice(profile, each)) for each in shown]
    rows += [f"and {len(functions) - len(shown):,} more"] * (len(functions) > len(shown))
    return "".join(f"\n  {row}" for row in rows)


def _known(profile: Profile) -> list[Function]:
    sampled = [each.function for each in function_totals(profile)]
    in_deopts = [frame.function for deopt in profile.deopts for frame in deopt.stack]
    return list(dict.fromkeys(sampled + in_deopts))
