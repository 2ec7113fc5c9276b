"""The functions by which threads start, in C libraries, Go and the kernel."""

import re
from typing import NamedTuple

from truestack.model.frames import Function, Kind


class ThreadEntry(NamedTuple):
    names: re.Pattern[str]
    # A frame-pointer chain cannot get past it, and nothing of the program's is beyond it. That
    # is untrue of `clone`, in which the thread that starts another is found too.
    ends_chain: bool = False
    # It is the C library's way into every program, which call trees leave out.
    is_boilerplate: bool = False


# The first that matches holds.
_ENTRIES = (
    ThreadEntry(
        re.compile(r"__libc_start_(?:call_)?main|start_thread"),
        ends_chain=True,
        is_boilerplate=True,
    ),
    ThreadEntry(
        re.compile(r"_start(?:_c)?|(?:__)?libc_start_\w+|thread_start|(?:__GI_)?_*clone3?"),
        is_boilerplate=True,
    ),
    ThreadEntry(re.compile(r"runtime\.goexit(?:\.abi0)?"), ends_chain=True),
    ThreadEntry(
        re.compile(
            r"_dl_start_user|__libc_init|_+start_thread|ret_from_fork(?:_asm)?"
            r"|(?:secondary|common)_startup_64\w*|__(?:primary|secondary)_switched"
        )
    ),
)


def thread_entry(function: Function) -> ThreadEntry | None:
    # A script may have a `clone` or a `start_thread` of its own.
    if function.kind not in (Kind.NATIVE, Kind.KERNEL):
        return None
    return next((entry for entry in _ENTRIES if entry.names.fullmatch(function.name)), None)
