"""Numba and llvmlite. They run inside CPython, and a start-up hook has them write a jitdump."""

import os
import re

from truestack.agents.python_hook import NUMBA_DUMPS_VARIABLE, SITE_FOLDER
from truestack.model.frames import Frame, Owner, as_machinery
from truestack.runtimes.launch import Launch
from truestack.runtimes.runtime import Runtime

_COMPILER = re.compile(r"/libllvmlite\.so$")
# The dispatcher, the allocator and the thread pools.
_MACHINERY = re.compile(r"/numba/(?:\w+/)*\w+\.cpython-[^/]+\.so$")


class Numba(Runtime):
    @staticmethod
    def prepare(launch: Launch) -> None:
        launch.add("PYTHONPATH", SITE_FOLDER, os.pathsep)
        if launch.folder.is_dir():
            # Not JITDUMPDIR, where another JIT of the same process would want the same name.
            (dumps := launch.folder / "numba").mkdir()
            launch.env[NUMBA_DUMPS_VARIABLE] = str(dumps)

    @staticmethod
    def classify(frame: Frame) -> Frame | None:
        module = frame.function.module or ""
        for pattern, owner in ((_COMPILER, Owner.COMPILER), (_MACHINERY, Owner.RUNTIME)):
            if pattern.search(module):
                return as_machinery(frame, owner)
        return None
