"""The files of one watcher's spool, which the next watcher inherits."""

import fcntl
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_SLOT = re.compile(r"watcher-[0-9a-f]{12}")
_FILE = re.compile(r"[0-9a-f-]+\.(parcel|dropped)")


class SpoolFolder:
    """A folder that its watcher keeps locked. An unlocked one is a dead watcher's.

    Nothing is synced: a kill loses nothing, and what a power cut has damaged fails its checksum.
    """

    def __init__(self, shared: Path) -> None:
        """Takes over the files that dead watchers have left in `shared`. Raises OSError."""
        # Under sudo, HOME may still be the user's. And another's files must not be sent as ours.
        nearest = next(each for each in (shared, *shared.parents) if each.exists())
        if nearest.stat().st_uid not in (os.geteuid(), 0):
            raise PermissionError(f"{nearest} is another user's")
        shared.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._path = shared / f"watcher-{os.urandom(6).hex()}"
        # So that no other watcher sees our folder before its lock.
        with _locked(shared, fcntl.LOCK_EX):
            others = [each for each in shared.iterdir() if _SLOT.fullmatch(each.name)]
            self._path.mkdir(mode=0o700)
            self._lock = _lock(self._path, fcntl.LOCK_EX)
            for other in others:
                with suppress(OSError), _locked(other, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    for name in filter(_FILE.fullmatch, os.listdir(other)):
                        os.rename(other / name, self._path / name)
                    other.rmdir()

    def sizes(self) -> dict[str, int]:
        return {each.name: each.stat().st_size for each in os.scandir(self._path)}

    def write(self, name: str, data: bytes) -> bool:
        try:
            with open(self._path / name, "xb") as file:
                file.writelines((_checksum(data), data) if data else ())
        except OSError:
            self.remove(name)
            return False
        return True

    def read(self, name: str) -> bytes | None:
        """None if it is gone or damaged."""
        with suppress(OSError), open(self._path / name, "rb") as file:
            checksum, data = file.read(4), file.read()
            return data if checksum == _checksum(data) else None
        return None

    def rename(self, name: str, new_name: str) -> bool:
        try:
            os.rename(self._path / name, self._path / new_name)
        except OSError:
            return False
        return True

    def remove(self, name: str) -> None:
        with suppress(OSError):
            os.unlink(self._path / name)

    def close(self) -> None:
        with suppress(OSError):  # unless something still waits
            self._path.rmdir()
        os.close(self._lock)


def _lock(folder: Path, how: int) -> int:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, how)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    descriptor = _lock(folder, how)
    try:
        yield
    finally:
        os.close(descriptor)


def _checksum(data: bytes) -> bytes:
    # Started from 0, it would pass a file that a crash has left as four zeros.
    return zlib.crc32(data, 1).to_bytes(4, "little")
