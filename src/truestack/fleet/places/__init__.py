"""Where a fleet's files are kept: a local folder, or an object store."""

import os
import re
from pathlib import Path

from truestack.fleet.extra import needs_extra
from truestack.fleet.places.folder import Folder
from truestack.fleet.places.place import Entry, Place, PlaceError

__all__ = ["Entry", "Place", "PlaceError", "is_store_url", "open_place"]

_URL = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]+)://")


def is_store_url(location: str | os.PathLike[str]) -> bool:
    return _URL.match(os.fspath(location)) is not None


def open_place(location: str | os.PathLike[str]) -> Place:
    """Nothing is read or made yet."""
    text = os.fspath(location)
    if not (url := _URL.match(text)):
        return Folder(Path(text))
    if url[1] != "s3":
        raise PlaceError(f"{url[0]} is not supported; give a folder, or s3://BUCKET/PREFIX")
    with needs_extra():
        from truestack.fleet.places.bucket import Bucket
    return Bucket(text, os.environ)
