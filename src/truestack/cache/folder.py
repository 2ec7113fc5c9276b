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


def get(key: str) -> bytes | None:
    path = location() / key
    try:
        with path.open("rb") as file:
            checksum, data = file.read(4), file.read()
    except OSError:
        return None
    with suppress(OSError):
        os.utime(path)
    return data if checksum == _checksum(data) else None


def put(key: str, data: bytes) -> None:
    """Stores an entry, and removes those unused for longest until all are within the limits."""
    place = location()
    if len(data) > MAX_BYTES // 2 or not place.is_absolute():
        return
    with suppress(OSError, OutputError):
        # Under sudo, HOME may still be the user's, who could not delete what root leaves there.
        if next(p for p in (place, *place.parents) if p.exists()).stat().st_uid != os.geteuid():
            return
        place.mkdir(mode=0o700, parents=True, exist_ok=True)
        with replacing(place / key) as scratch, scratch.open("wb") as file:
            file.writelines((_checksum(data), data))
        total = 0
        newest_first = sorted(os.scandir(place), key=lambda each: -each.stat().st_mtime_ns)
        for count, entry in enumerate(newest_first, 1):
            total += entry.stat().st_size
            if total > MAX_BYTES or count > MAX_ENTRIES:
                os.unlink(entry)


def _checksum(data: bytes) -> bytes:
    # Started from 0, it would pass a file that a crash has left as four zeros.
    return zlib.crc32(data, 1).to_bytes(4, "little")
