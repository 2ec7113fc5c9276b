"""Tells a place from a profile's file. It needs none of the extra's libraries."""

import os
import re
from contextlib import suppress

from truestack.fleet.layout import ANY_ROOT

# A `Path` makes one slash of two.
_STORE = re.compile(r"s3:/+")


def location_of(path: str | os.PathLike[str]) -> str:
    text = os.fspath(path)
    found = _STORE.match(text)
    return f"s3://{text[found.end() :]}" if found else text


def is_place(path: str | os.PathLike[str]) -> bool:
    if _STORE.match(os.fspath(path)):
        return True
    with suppress(OSError, ValueError):
        return any(map(ANY_ROOT.fullmatch, os.listdir(path)))
    return False
