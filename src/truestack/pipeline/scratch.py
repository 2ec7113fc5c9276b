"""The folder in which a recording's programs write their side files."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from truestack import agents
from truestack.errors import OutputError

_PREFIX = "truestack-recording-"
# Made once the folder is locked. A folder that has it, and no lock, has lost its recorder.
_WAS_LOCKED = "was-locked"
_ROOM_TO_START = 1 << 20


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private folder, which goes when the block ends, or in a later run if we are killed."""
    folder = unused_path()
    with ExitStack() as cleanup:
        try:
            folder.mkdir(mode=0o700)
        except OSError:
            # The agents then keep their files in memory.
            yield folder
            return
        lock = os.open(folder, os.O_RDONLY)
        cleanup.callback(os.close, lock)
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        with suppress(OSError):
            (folder / agents.JITDUMP_FOLDER).mkdir()
            (folder / agents.NUMBA_FOLDER).mkdir()
            (folder / agents.RING_FOLDER).mkdir()
            fcntl.flock(lock, fcntl.LOCK_EX)
            (folder / _WAS_LOCKED).touch()
        yield folder


def unused_path() -> Path:
    """Where a new folder could be. Also removes the folders that killed recorders have left."""
    places = _writable_places()
    for place in places:
        _remove_abandoned(place)
    return max(places, key=_fitness) / f"{_PREFIX}{os.urandom(8).hex()}"


def _writable_places() -> list[Path]:
    """The best first. Many containers have a read-only root."""
    places = ["/var/tmp", "/dev/shm", os.path.expanduser("~")]
    with suppress(FileNotFoundError):
        places.insert(0, tempfile.gettempdir())
    writable = [Path(each).resolve() for each in places if os.access(each, os.W_OK)]
    if not writable:
        raise OutputError(
            "there is no folder for temporary files; set TMPDIR to one that can be written, "
            "or start the container with --tmpfs /tmp:exec"
        )
    return writable


def _fitness(place: Path) -> tuple[bool, bool]:
    """A side file announces itself by an executable mapping, which a noexec mount refuses."""
    disk = os.statvfs(place)
    has_room = disk.f_bavail * disk.f_frsize >= _ROOM_TO_START or not disk.f_blocks
    return not disk.f_flag & os.ST_NOEXEC, has_room


def _remove_abandoned(place: Path) -> None:
    for folder in place.glob(f"{_PREFIX}*"):
        with suppress(OSError), ExitStack() as opened:
            lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            opened.callback(os.close, lock)
            if os.fstat(lock).st_uid == os.geteuid() and (folder / _WAS_LOCKED).exists():
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder)
