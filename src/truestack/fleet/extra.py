"""The libraries that only `truestack[fleet]` installs."""

from collections.abc import Iterator
from contextlib import contextmanager

from truestack.errors import TruestackError


@contextmanager
def needs_extra() -> Iterator[None]:
    """For the block that imports them."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise TruestackError(
            f"this needs {error.name}; install it with: pip install 'truestack[fleet]'"
        ) from error
