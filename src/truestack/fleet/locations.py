"""Tells a place from a profile's file. It needs none of the extra's libraries."""

import os
import re
from contextlib import suppress
from pathlib import Path

from truestack.fleet.layout import ANY_ROOT

# A `Path` makes one slash of two. Stores that are not supported are here to be refused by name.
_STORE = re.compile(r"(s3a?|gs|az|abfss?|hdfs):/+")


def location_of(path: str | os.PathLike[str]) -> str:
    text = os.fspath(path)
    found = _STORE.match(text)
    return f"{found[1]}://{text[found.end() :]}" if found else text


def is_place(path: str | os.PathLike[str]) -> bool:
    if _STORE.match(os.fspath(path)):
        return True
    with suppress(OSError, ValueError):
        return any(map(ANY_ROOT.fullmatch, os.listdir(path)))
    return False


def place_around(path: Path) -> Path | None:
    """The place of which this is one of our own files or folders."""
    roots = (each for each in (path, *path.parents) if ANY_ROOT.fullmatch(each.name))
    return next((root.parent for root in roots if root.is_dir()), None)
