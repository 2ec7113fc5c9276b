"""Names the Python distribution of each installed file, where its folder has another name."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from importlib import metadata

from truestack.model.frames import Frame, Function
from truestack.model.packages import in_package, package_in_path, package_of

_INSTALLED = re.compile(r"(/.*/(?:site|dist)-packages)/(.+)")
# Distributions that share a namespace, such as google/cloud/, part at this depth at the latest.
_DEPTH = 3


def name_distributions(frames: list[Frame]) -> None:
    """Changes them in place. A folder that we cannot read leaves the name that is imported."""
    for index, frame in enumerate(frames):
        if name := _distribution_of(frame.function):
            frames[index] = frame._replace(function=in_package(frame.function, name))


def _distribution_of(function: Function) -> str | None:
    path = function.module or function.file
    if not path or "-packages/" not in path or package_of(function) != package_in_path(path):
        return None
    if (found := _INSTALLED.fullmatch(path)) is None:
        return None
    owners, parts = _owners(found[1]), found[2].split("/")
    owner = owners.get(tuple(parts[:_DEPTH])) or owners.get((parts[0].partition(".")[0],))
    return _name(owner) if owner else None


@lru_cache(maxsize=16)
def _owners(folder: str) -> dict[tuple[str, ...], metadata.Distribution]:
    owners: dict[tuple[str, ...], metadata.Distribution] = {}
    for distribution in metadata.distributions(path=[folder]):
        with suppress(OSError, ValueError):
            owners |= dict.fromkeys(_contents(distribution), distribution)
    return owners


def _contents(distribution: metadata.Distribution) -> Iterator[tuple[str, ...]]:
    """`Distribution.files` would look at each file on disk, and Debian's lists have none."""
    if record := distribution.read_text("RECORD"):
        for line in record.splitlines():
            yield tuple(line.partition(",")[0].split("/")[:_DEPTH])
    else:
        yield from ((name,) for name in (distribution.read_text("top_level.txt") or "").split())


@lru_cache(maxsize=1024)
def _name(distribution: metadata.Distribution) -> str | None:
    with suppress(OSError, ValueError, TypeError, KeyError):
        return distribution.metadata["Name"]
    return None
