"""What a folder and an object store have in common."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol

from truestack.errors import TruestackError


class PlaceError(TruestackError):
    """A place cannot be named, reached, read or written."""


class Entry(NamedTuple):
    key: str
    size: int
    # In seconds since the epoch, by the place's clock.
    modified: float


class Place(Protocol):
    """Files by key, which is a relative path. A file is seen whole or not at all.

    Any thread may call. `get` raises FileNotFoundError, and any other failure is a `PlaceError`.
    """

    location: str

    @property
    def folder(self) -> Path | None:
        """None for an object store."""

    def put(self, key: str, data: bytes) -> None: ...

    def put_file(self, key: str, path: Path) -> None: ...

    def get(self, key: str) -> bytes: ...

    def stat(self, key: str) -> Entry | None: ...

    def folders(self, prefix: str = "") -> list[str]:
        """The names of those directly in the folder `prefix`, sorted."""

    def delete(self, keys: Iterable[str]) -> None:
        """A key that is gone already is no failure."""

    def as_files(self, keys: Sequence[str]) -> AbstractContextManager[list[Path | None]]:
        """Local files that last as long as the block, with None for a key that is gone."""

    def list(self, prefix: str = "") -> Iterator[Entry]:
        """All that is under the folder `prefix`, in no order."""


def checked(key: str) -> str:
    """A key must not lead out of its place."""
    if "\0" in key or not {"", ".", ".."}.isdisjoint(key.split("/")):
        raise PlaceError(f"{key!r} is not the name of a file within a place")
    return key


def checked_prefix(prefix: str) -> str:
    """Empty, or ending in a slash."""
    return f"{checked(prefix.removesuffix('/'))}/" if prefix else ""
