"""What the start-up hook does once a program has imported llvmlite or Numba."""

import os
from contextlib import suppress

from truestack import agents
from truestack.emit.llvm.session import Session
from truestack.emit.writer import JitDump
from truestack.errors import OutputError

_FOLDER = os.path.join(os.environ.get(agents.FOLDER_VARIABLE, os.devnull), agents.NUMBA_FOLDER)


def llvmlite_imported() -> None:
    if Session.current() is None:
        session = Session(_open_dump, tell=lambda _: None)
        session.start()
        if not os.path.isdir(_FOLDER):
            session.announcer.repeat_after_fork()


def numba_imported() -> None:
    llvmlite_imported()
    Session.current().follow_numba()


def _open_dump(unwinding: bool = True) -> JitDump:
    """The folder never exists under `truestack run`, and may be gone or another user's."""
    if os.path.isdir(_FOLDER):
        with suppress(OutputError):
            return JitDump(_FOLDER, unwinding=unwinding, quiet=True)
    return JitDump(unwinding=unwinding, in_memory=True, quiet=True)
