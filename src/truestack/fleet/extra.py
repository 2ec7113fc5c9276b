"""The libraries that only `truestack[fleet]` installs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from truestack import __version__
from truestack.errors import TruestackError


@contextmanager
def needs_extra() -> Iterator[None]:
    """For the block that imports them."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise TruestackError(f"this needs {error.name}; {_remedy()}") from error


def _remedy() -> str:
    if (bundle := sys.modules.get("truestack_bundle")) is None:
        return "install it with: pip install 'truestack[fleet]'"
    if "node_modules" in bundle.FOLDER.split("/"):
        return f"install the npm package truestack-fleet {__version__} beside truestack"
    return f"unpack the archive truestack-fleet-{__version__} in {bundle.FOLDER}"
