"""The list of export formats. Each names a module of this package that defines `write`."""

import functools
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
    # Explains stalls or deopts, so its `write` also takes `whole`, the profile before filters.
    explains: bool = False
    # Has no way to keep several events apart.
    one_event: bool = False
    # Its writer gets the samples of both metrics of memory, if it is to show either.
    all_memory: bool = False
    # Has no way to say that a frame is unsure, so a marker is put before it.
    bare_frames: bool = False
    # What takes the place of sample counts when runs at different rates were merged.
    mixed_rates: str | None = None
    # What becomes of waits and of bytes, where the format has no room for a unit.
    waits: str | None = None
    memory: str | None = None


FORMATS = {
    "html": Format("the report as one page that works offline", every_frame=True, explains=True),
    "jsonl": Format("a JSON line for each thread and stack, for scripts", every_frame=True),
    "folded": Format(
        "a line for each stack, for flamegraph.pl and inferno",
        one_event=True,
        bare_frames=True,
        mixed_rates="the numbers are microseconds",
        waits="the numbers are microseconds",
        memory="the numbers are bytes",
    ),
    "pprof": Format(
        "gzipped protobuf, for pprof, Pyroscope and Parca", binary=True, all_memory=True
    ),
    "speedscope": Format("for speedscope", bare_frames=True),
    "cpuprofile": Format(
        "for Chrome DevTools and VS Code",
        one_event=True,
        bare_frames=True,
        mixed_rates="the slower runs' samples are repeated",
        memory="a byte is shown as a microsecond, since the format knows only time",
    ),
    "firefox": Format(
        "for the Firefox Profiler, with deopts, stalls and requests as markers", explains=True
    ),
}


def writer(name: str, whole: Profile) -> Callable[[Profile, BinaryIO], None]:
    module = importlib.import_module(f"{__package__}.{name}")
    return functools.partial(module.write, **({"whole": whole} if FORMATS[name].explains else {}))
