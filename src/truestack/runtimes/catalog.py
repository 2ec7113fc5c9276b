"""The runtimes that truestack knows. Adding one takes a subclass of `Runtime` and a line here."""

from collections.abc import Sequence
from functools import lru_cache

from truestack.formats.elf import ElfFile
from truestack.model.events import Mapped
from truestack.model.frames import Frame
from truestack.model.profile import Profile
from truestack.runtimes.cpython.runtime import CPython
from truestack.runtimes.jvm.runtime import Jvm
from truestack.runtimes.launch import Launch
from truestack.runtimes.numba import Numba
from truestack.runtimes.runtime import Runtime
from truestack.runtimes.v8.runtime import V8
from truestack.runtimes.wasmtime import Wasmtime

RUNTIMES: tuple[type[Runtime], ...] = (V8, CPython, Jvm, Wasmtime, Numba)


def prepare(launch: Launch) -> None:
    """Any descendant of the command may be any runtime, so all are switched on."""
    Runtime.prepare(launch)
    for runtime in RUNTIMES:
        runtime.prepare(launch)


def recognise(mapping: Mapped, elf: ElfFile | None) -> type[Runtime] | None:
    return next((runtime for runtime in RUNTIMES if runtime.recognises(mapping, elf)), None)


def review(profile: Profile) -> None:
    for runtime in RUNTIMES:
        runtime.review(profile)


def classify(frames: Sequence[Frame]) -> list[Frame]:
    """Native frames, with those of a runtime's machinery marked as such."""
    return [_classified(frame) for frame in frames]


@lru_cache(maxsize=1 << 14)
def _classified(frame: Frame) -> Frame:
    return next(filter(None, (runtime.classify(frame) for runtime in RUNTIMES)), frame)
