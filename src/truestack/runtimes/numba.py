"""Numba and llvmlite. They run inside CPython, and a start-up hook has them write a jitdump."""

import re

from truestack.model.frames import Frame, Owner, as_machinery
from truestack.runtimes.runtime import RuntimeSupport

_COMPILER = re.compile(r"/libllvmlite\.so$")
# The dispatcher, the allocator and the thread pools.
_MACHINERY = re.compile(r"/numba/(?:\w+/)*\w+\.cpython-[^/]+\.so$")


def classify(frame: Frame) -> Frame | None:
    module = frame.function.module or ""
    for pattern, owner in ((_COMPILER, Owner.COMPILER), (_MACHINERY, Owner.RUNTIME)):
        if pattern.search(module):
            return as_machinery(frame, owner)
    return None


SUPPORT = RuntimeSupport(classify)
