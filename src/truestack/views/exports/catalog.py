"""The list of export formats. Each names a module of this package that defines `write`."""

import importlib
from collections.abc import Callable
from typing import BinaryIO, NamedTuple

from truestack.model.profile import Profile


class Format(NamedTuple):
    description: str
    # Not fit for a terminal.
    binary: bool = False
    # Gets the runtime's internal frames whether or not the user asks for them.
    every_frame: bool = False
    # Has no way to keep several events apart.
    one_event: bool = False


FORMATS = {
    "html": Format("the report as one page that works offline", every_frame=True),
    "jsonl": Format("a JSON line for each thread and stack, for scripts", every_frame=True),
    "folded": Format("a line for each stack, for flamegraph.pl and inferno", one_event=True),
}


def writer(name: str) -> Callable[[Profile, BinaryIO], None]:
    write: Callable[[Profile, BinaryIO], None]
    write = importlib.import_module(f"{__package__}.{name}").write
    return write
