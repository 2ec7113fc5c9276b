"""One call that makes Numba, or plain llvmlite, profilable by perf."""

import importlib
import os
import sys
from functools import partial

from truestack.emit.llvm.session import Session
from truestack.emit.writer import JitDump


def profile_llvmlite(folder: str | os.PathLike[str] | None = None) -> None:
    """Writes a jitdump of all that llvmlite's MCJIT engines have compiled and will compile.

    It goes to `folder`, $JITDUMPDIR or the current folder. Only the first call has an effect.
    """
    if Session.current() is None:
        # Opened now, to refuse a bad folder at once and to outlast a change of directory.
        place = os.path.dirname(JitDump(folder).path or "")
        Session(partial(JitDump, place), _tell).start()


def profile_numba(folder: str | os.PathLike[str] | None = None) -> None:
    """As `profile_llvmlite`, and gives lines to the functions that Numba compiles from now on."""
    importlib.import_module("numba")
    profile_llvmlite(folder)
    Session.current().follow_numba()


def _tell(text: str) -> None:
    # Not a Python warning, which a filter could turn into an error in the middle of a compilation.
    print(f"truestack: {text}", file=sys.stderr)
