"""The runtimes that truestack knows. Adding one takes a `RuntimeSupport` and a line here."""

from collections.abc import Sequence
from functools import lru_cache

from truestack.formats.elf import ElfFile
from truestack.model.events import Mapped
from truestack.model.frames import Frame
from truestack.runtimes import bun, dotnet, erlang, julia, luajit, numba, php, pypy, ruby, wasmtime
from truestack.runtimes.agent_code import classify_agent
from truestack.runtimes.cpython import runtime as cpython
from truestack.runtimes.jvm import runtime as jvm
from truestack.runtimes.runtime import RuntimeBinary, RuntimeSupport
from truestack.runtimes.v8 import runtime as v8

_MODULES = (v8, cpython, jvm, wasmtime, numba, bun, dotnet, julia, ruby, erlang, php, luajit, pypy)
RUNTIMES: tuple[RuntimeSupport, ...] = tuple(module.SUPPORT for module in _MODULES)
_NAME_INSPECTORS = [runtime.inspect_name for runtime in RUNTIMES if runtime.inspect_name]


def recognise(mapping: Mapped, elf: ElfFile | None) -> RuntimeBinary | None:
    return next(filter(None, (runtime.inspect(mapping, elf) for runtime in RUNTIMES)), None)


def recognise_name(name: str) -> RuntimeBinary | None:
    for inspect in _NAME_INSPECTORS:
        if guest := inspect(name):
            return guest
    return None


def classify(frames: Sequence[Frame]) -> list[Frame]:
    """Native frames, with those of a runtime's machinery marked as such."""
    return [_classified(frame) for frame in frames]


def forget_classified() -> None:
    _classified.cache_clear()


@lru_cache(maxsize=1 << 14)
def _classified(frame: Frame) -> Frame:
    if ours := classify_agent(frame):
        return ours
    return next(filter(None, (runtime.classify(frame) for runtime in RUNTIMES)), frame)
