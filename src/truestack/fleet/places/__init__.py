"""Where a fleet's files are kept: a local folder, or an object store."""

import os
import re
from pathlib import Path

from truestack.fleet.extra import needs_extra
from truestack.fleet.locations import location_of
from truestack.fleet.places.folder import Folder
from truestack.fleet.places.place import Entry, Place, PlaceError

__all__ = ["Entry", "Place", "PlaceError", "open_place"]

_URL = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]+)://")


def open_place(location: str | os.PathLike[str]) -> Place:
    """Nothing is read or made yet."""
    text = location_of(location)
    if not (url := _URL.match(text)):
        return Folder(Path(text))
    if url[1] != "s3":
        raise PlaceError(f"{url[0]} is not supported; give a folder, or s3://BUCKET/PREFIX")
    with needs_extra():
        from truestack.fleet.places.bucket import Bucket
    return Bucket(text, os.environ)
