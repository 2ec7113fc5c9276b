"""Output files that appear whole or not at all."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from truestack.errors import OutputError

_DESCRIPTOR = re.compile(r"/dev/std(?:out|err)|/(?:dev|proc/\w+)/fd/\d+")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch file beside `path`, which takes its place if the block succeeds.

    A device, a pipe or a descriptor, such as /dev/stdout, cannot be replaced and is yielded itself.
    """
    try:
        if path.is_dir():
            # A folder is what holds the place of a closed standard stream.
            if _DESCRIPTOR.fullmatch(str(path)):
                raise OutputError(f"cannot write {path}: it is not open for writing")
            raise OutputError(f"cannot write {path}: it is a folder; give a file name")
        if path.exists() and (not path.is_file() or _DESCRIPTOR.fullmatch(str(path))):
            yield path
            return
        target = path.resolve()
        scratch = target.with_name(f".truestack-{os.urandom(6).hex()}.tmp")
        scratch.touch(exist_ok=False)
        try:
            # A profile holds source text, so a private file must stay private.
            if target.exists():
                scratch.chmod(target.stat().st_mode & 0o777 | 0o600)
            yield scratch
            os.replace(scratch, target)
        finally:
            scratch.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror or error}") from error
