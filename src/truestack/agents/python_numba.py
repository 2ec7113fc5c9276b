"""What the start-up hook does once a program has imported llvmlite or Numba."""

import os
from contextlib import suppress

from truestack.agents.python_hook import NUMBA_DUMPS_VARIABLE
from truestack.emit.llvm.session import Session
from truestack.emit.writer import JitDump
from truestack.errors import OutputError

_FOLDER = os.environ.get(NUMBA_DUMPS_VARIABLE)


def llvmlite_imported() -> None:
    if Session.current() is None:
        session = Session(_open_dump, tell=lambda _: None)
        session.start()
        if not _FOLDER:
            session.announcer.repeat_after_fork()


def numba_imported() -> None:
    llvmlite_imported()
    Session.current().follow_numba()


def _open_dump(unwinding: bool = True) -> JitDump:
    """The folder may be gone with its recording, or belong to another user."""
    if _FOLDER:
        with suppress(OutputError):
            return JitDump(_FOLDER, unwinding=unwinding)
    return JitDump(unwinding=unwinding, in_memory=True)
