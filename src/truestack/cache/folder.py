"""The entries in the user's cache folder. Any failure is only a miss."""

import os
import zlib
from contextlib import suppress
from pathlib import Path

from truestack.errors import OutputError
from truestack.formats.atomic import replacing

MAX_BYTES = 512 << 20
MAX_ENTRIES = 1000


def location() -> Path:
    base = os.environ.get("XDG_CACHE_HOME", "")
    return Path(base if os.path.isabs(base) else os.path.expanduser("~/.cache"), "truestack")


def own_folder() -> Path | None:
    """The folder, made if need be, unless it would be another user's."""
    place = location()
    with suppress(OSError):
        # Under sudo, HOME may still be the user's, who could not delete what root leaves there.
        nearest = next(each for each in (place, *place.parents) if each.exists())
        if place.is_absolute() and nearest.stat().st_uid == os.geteuid():
            place.mkdir(mode=0o700, parents=True, exist_ok=True)
            return place
    return None


def get(key: str) -> bytes | None:
    path = location() / key
    try:
        with path.open("rb", buffering=0) as file:
            checksum, data = file.read(4), file.read()
    except OSError:
        return None
    with suppress(OSError):
        os.utime(path)
    return data if checksum == _checksum(data) else None


def put(key: str, data: bytes) -> None:
    """Stores an entry, and removes those unused for longest until all are within the limits."""
    if len(data) > MAX_BYTES // 2 or (place := own_folder()) is None:
        return
    with suppress(OSError, OutputError):
        with replacing(place / key) as scratch, scratch.open("wb") as file:
            file.writelines((_checksum(data), data))
        total = 0
        entries = (each for each in os.scandir(place) if not each.is_symlink())
        newest_first = sorted(entries, key=lambda each: -each.stat().st_mtime_ns)
        for count, entry in enumerate(newest_first, 1):
            total += entry.stat().st_size
            if total > MAX_BYTES or count > MAX_ENTRIES:
                os.unlink(entry)


def _checksum(data: bytes) -> bytes:
    # Started from 0, it would pass a file that a crash has left as four zeros.
    return zlib.crc32(data, 1).to_bytes(4, "little")
