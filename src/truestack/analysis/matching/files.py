"""Pairs the files of two runs across other folders, package versions and content hashes."""

import re
from collections import Counter
from collections.abc import Mapping, Set
from functools import partial

from truestack.analysis.matching.keys import grouped, unique_pairs, unpaired
from truestack.model.frames import ANONYMOUS
from truestack.model.source_versions import unversioned

# main.3f2a1b9c.js, index-BfX2k_9a.js and libssl.so.3.0.2
_HASH_OR_VERSION = re.compile(r"[.-](?=[\w-]*[\dA-Z])[\w-]{6,64}(?=\.)|(?<=\.so)[.\d]+$")
_PACKAGE = re.compile(r".*(?:^|/)(?:node_modules|site-packages)/((?:@[^/]+/)?[^/]+)")
_LONGEST_TAIL = 16
# A name that more files hold says nothing about any of them.
_COMMON_NAME = 20


def match_files(
    before: Mapping[str, Set[str]],
    after: Mapping[str, Set[str]],
    known: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """Takes the names of each file's functions, and returns the later path of each earlier one."""
    pairs = dict(known or {})
    pairs |= unique_pairs(*unpaired(before, after, pairs), lambda file: file)
    for length in range(_LONGEST_TAIL, 0, -1):
        pairs |= unique_pairs(*unpaired(before, after, pairs), partial(_tail, length))
    old, new = unpaired(before, after, pairs)
    return pairs | _by_content(
        {file: before[file] - {ANONYMOUS} for file in old},
        {file: after[file] - {ANONYMOUS} for file in new},
    )


def package(file: str | None) -> str | None:
    found = _PACKAGE.match(file or "")
    return found[1] if found else None


def _tail(length: int, file: str) -> tuple[str | None, ...]:
    *folders, name = unversioned(file).partition("?")[0].split("/")[-length:]
    return (package(file), *folders, _HASH_OR_VERSION.sub("", name))


def _by_content(before: Mapping[str, Set[str]], after: Mapping[str, Set[str]]) -> dict[str, str]:
    """Pairs files that have most function names in common, such as renamed chunks of a bundle."""
    held = ((name, file) for file, names in after.items() for name in names)
    holders = grouped(held, lambda entry: entry[0])
    shared = Counter(
        (old, new)
        for old, names in before.items()
        for name in names
        if len(holders.get(name, ())) <= _COMMON_NAME
        for _, new in holders.get(name, ())
    )
    pairs: dict[str, str] = {}
    taken = set()
    for (old, new), count in sorted(shared.items(), key=lambda item: (-item[1], item[0])):
        alike = 2 * count >= min(len(before[old]), len(after[new])) and package(old) == package(new)
        if alike and old not in pairs and new not in taken:
            pairs[old] = new
            taken.add(new)
    return pairs
