"""The runtimes that truestack knows. Adding one takes a subclass of `Runtime` and a line here."""

import os
from collections.abc import Sequence
from functools import lru_cache

from truestack import agents
from truestack.formats.elf import ElfFile
from truestack.model.events import Mapped
from truestack.model.frames import Frame, Owner, as_machinery
from truestack.runtimes.cpython.runtime import CPython
from truestack.runtimes.jvm.runtime import Jvm
from truestack.runtimes.numba import Numba
from truestack.runtimes.runtime import Runtime
from truestack.runtimes.v8.runtime import V8
from truestack.runtimes.wasmtime import Wasmtime

RUNTIMES: tuple[type[Runtime], ...] = (V8, CPython, Jvm, Wasmtime, Numba)


def recognise(mapping: Mapped, elf: ElfFile | None) -> type[Runtime] | None:
    return next((runtime for runtime in RUNTIMES if runtime.recognises(mapping, elf)), None)


def classify(frames: Sequence[Frame]) -> list[Frame]:
    """Native frames, with those of a runtime's machinery marked as such."""
    return [_classified(frame) for frame in frames]


@lru_cache(maxsize=1 << 14)
def _classified(frame: Frame) -> Frame:
    if os.path.basename(frame.function.module or "") in agents.LIBRARY_NAMES:
        return as_machinery(frame, Owner.RUNTIME)
    return next(filter(None, (runtime.classify(frame) for runtime in RUNTIMES)), frame)
