"""A place that is a folder, which several hosts may have mounted."""

import os
import re
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from truestack.fleet.places.place import Entry, PlaceError, checked, checked_prefix

# Query engines pass over names that start with a dot.
_UNFINISHED = re.compile(r"\.truestack-[0-9a-f]{12}\.tmp")
_ABANDONED_AFTER_SECONDS = 3600
_ATTEMPTS_AGAINST_PRUNING = 5


class Folder:
    def __init__(self, root: Path) -> None:
        self.location = str(root)
        self._root = root.absolute()

    @property
    def folder(self) -> Path:
        return self._root

    def put(self, key: str, data: bytes) -> None:
        self._write(key, lambda out: out.write(data))

    def put_file(self, key: str, path: Path) -> None:
        with self._failing_to("write"), path.open("rb") as file:
            self._write(key, lambda out: shutil.copyfileobj(file, out))

    def get(self, key: str) -> bytes:
        try:
            return (self._root / checked(key)).read_bytes()
        except FileNotFoundError:
            raise
        except OSError as error:
            raise self._failure("read", error) from error

    def stat(self, key: str) -> Entry | None:
        with self._failing_to("read"), suppress(FileNotFoundError):
            status = os.stat(f"{self._root}/{checked(key)}")
            return Entry(key, status.st_size, status.st_mtime)
        return None

    def folders(self, prefix: str = "") -> list[str]:
        with self._failing_to("list"):
            entries = self._scan(checked_prefix(prefix))
            return sorted(each.name for each in entries if each.is_dir(follow_symlinks=False))

    def delete(self, keys: Iterable[str]) -> None:
        parents = set()
        with self._failing_to("remove from"):
            for key in keys:
                (self._root / checked(key)).unlink(missing_ok=True)
                parents.add(Path(key).parent)
        for parent in parents:
            with suppress(OSError):  # at the first that is not empty
                for folder in (parent, *parent.parents)[:-1]:
                    (self._root / folder).rmdir()

    @contextmanager
    def as_files(self, keys: Sequence[str]) -> Iterator[list[Path | None]]:
        paths = [self._root / checked(key) for key in keys]
        yield [path if os.path.exists(path) else None for path in paths]

    def list(self, prefix: str = "") -> Iterator[Entry]:
        with self._failing_to("list"):
            for key, file in self._files(prefix):
                if not _UNFINISHED.fullmatch(file.name):
                    with suppress(FileNotFoundError):
                        status = file.stat()
                        yield Entry(key, status.st_size, status.st_mtime)

    def sweep(self, prefix: str = "") -> None:
        """Removes what writers were killed in the middle of."""
        long_ago = time.time() - _ABANDONED_AFTER_SECONDS
        with suppress(OSError):
            for _, file in self._files(prefix):
                if _UNFINISHED.fullmatch(file.name) and file.stat().st_mtime < long_ago:
                    os.unlink(file)

    def _files(self, prefix: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
        """Links to folders are not followed, since they lead out of the place."""
        pending = [checked_prefix(prefix)]
        while pending:
            folder = pending.pop()
            for entry in self._scan(folder):
                if entry.is_dir(follow_symlinks=False):
                    pending.append(f"{folder}{entry.name}/")
                elif entry.is_file():
                    yield folder + entry.name, entry

    def _scan(self, folder: str) -> Iterator[os.DirEntry[str]]:
        with suppress(FileNotFoundError), os.scandir(self._root / folder) as entries:
            yield from entries

    def _write(self, key: str, fill: Callable[[BinaryIO], object]) -> None:
        path = self._root / checked(key)
        scratch = path.with_name(f".truestack-{os.urandom(6).hex()}.tmp")
        with self._failing_to("write"):
            out = _create(scratch)
            try:
                with out:
                    fill(out)
                    out.flush()
                    # Or a power cut could leave the name without the bytes.
                    os.fdatasync(out.fileno())
                os.replace(scratch, path)
            except BaseException:
                scratch.unlink(missing_ok=True)
                raise

    @contextmanager
    def _failing_to(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._failure(verb, error) from error

    def _failure(self, verb: str, error: OSError) -> PlaceError:
        return PlaceError(f"cannot {verb} {self.location}: {error.strerror or error}")


def _create(path: Path) -> BinaryIO:
    """Another process may prune a folder between its making and its first file."""
    for _ in range(_ATTEMPTS_AGAINST_PRUNING):
        try:
            return path.open("xb")
        except FileNotFoundError:
            with suppress(FileNotFoundError):
                path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("xb")
