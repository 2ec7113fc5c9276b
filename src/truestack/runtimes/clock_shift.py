"""The shift of a process's clock in a time namespace, as agents/native/side_file.c tells it."""

import re

from truestack.capture import procfs
from truestack.model.events import Mapped
from truestack.runtimes.target import Host

_SHIFT_IN_NAME = re.compile(r"[/:][0-9a-f]+-[0-9a-f]+@(-?\d{1,19}):[^/]+$")


def take_clock_shift(host: Host, side_file: Mapped) -> None:
    """Unlike /proc, a side file's name still has it when the process has ended."""
    if named := _SHIFT_IN_NAME.search(side_file.path):
        # perf.data has the times from outside any time namespace.
        ours = procfs.monotonic_offset("self") if host.target.live else None
        host.clock_offset = (ours or 0) - int(named[1])
