"""Saves a recording, which cannot be made again: where asked, or else wherever it can go."""

import os
import resource
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from truestack import store
from truestack.cli.messages import say
from truestack.errors import OutputError
from truestack.model.profile import Profile

_SUFFIX = ".truestack"
_LONGEST_STEM = 40


def save_somewhere(profile: Profile, path: Path, *, keep_old: bool) -> Path | None:
    """Returns where the profile is, if anywhere. Says so if that is not `path`."""
    with _largest_files():
        try:
            store.save(profile, path, keep_old=keep_old)
        except OutputError as error:
            cause = str(error)
        except BrokenPipeError as error:
            cause = f"cannot write {path}: {error.strerror}"
        else:
            return path
        folders = _spare_folders()
        for folder in folders:
            with suppress(OutputError, OSError):
                saved = _save_in(folder, profile, path.stem[:_LONGEST_STEM])
                say(f"{cause}; the profile is saved as {saved}")
                return saved
    say(f"{cause}; the profile is lost, as it could not be saved in {', '.join(folders)} either")
    return None


def save_as_new(profile: Profile, stem: str) -> Path:
    """Under a dated name that no file has, in the working folder or else a spare one."""
    stem += time.strftime("-%Y%m%d-%H%M%S")
    with _largest_files():
        try:
            return _save_here(profile, stem)
        except (OutputError, OSError):
            for folder in _spare_folders():
                with suppress(OutputError, OSError):
                    return _save_in(folder, profile, stem)
            raise


def _save_here(profile: Profile, stem: str) -> Path:
    scratch = Path(f".truestack-{os.urandom(6).hex()}.tmp")
    try:
        store.save(profile, scratch)
        copies = count(2)
        path = Path(stem + _SUFFIX)
        while True:
            try:
                os.link(scratch, path)  # unlike a rename, this never replaces a file
                return path
            except FileExistsError:
                path = Path(f"{stem}-{next(copies)}{_SUFFIX}")
    finally:
        scratch.unlink(missing_ok=True)


def _spare_folders() -> list[str]:
    places = [
        os.environ.get("TMPDIR"),
        "/tmp",
        "/var/tmp",
        os.path.expanduser("~"),
        ".",
        "/dev/shm",
    ]
    found = []
    for place in filter(None, places):
        with suppress(OSError):  # the working folder may be gone
            found.append(os.path.abspath(place))
    return list(dict.fromkeys(filter(os.path.isdir, found)))


def _save_in(folder: str, profile: Profile, stem: str) -> Path:
    """Under a new name, and private: it holds source text, and the folder may be anyone's."""
    fd, name = tempfile.mkstemp(_SUFFIX, f"{stem}-", folder)
    os.close(fd)
    try:
        store.save(profile, Path(name))
    except BaseException:
        os.unlink(name)
        raise
    return Path(name)


@contextmanager
def _largest_files() -> Iterator[None]:
    """A soft `ulimit -f` is there for the program, which has its own copy by now."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limits[1], limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
