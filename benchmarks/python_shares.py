"""Samples a running Python with truestack or py-spy, and compares the shares that they find."""

import math
import os
import re
import subprocess
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from tests.support import py_spy
from tests.support.command import truestack
from truestack import store
from truestack.capture.ptrace_sampler import DEFAULT_RATE_HZ
from truestack.capture.scheduling import wake_promptly
from truestack.model.frames import Kind

# A name, a file and a line.
Place = tuple[str, str, int]
Key = tuple[str | int, ...]

# Below this many samples in both together, a difference is far from normally distributed.
_FEWEST = 20
_FRAME = re.compile(r"(.*) \((.*?)(?::(\d+))?\)")


class Sample(NamedTuple):
    weight: int
    # From the root.
    path: tuple[Place, ...]
    # The innermost function, if it is the C library's, as that of a system call is.
    in_libc: str = ""


class Difference(NamedTuple):
    key: Key
    one: float
    other: float
    standard_errors: float


def by_truestack(pid: int, folder: Path, seconds: int, sampler: str) -> list[Sample]:
    path = folder / "ours.truestack"
    truestack("record", "-o", path, "--sampler", sampler, "-d", seconds, "-p", pid)
    profile, samples = store.load(path), []
    for node, weight in profile.samples[["stack", "weight_ns"]].tolist():
        frames = [each for each in profile.stack(node) if each.function.kind is not Kind.KERNEL]
        places = tuple(
            py_spy.place(each.function.name, each.function.file, each.line)
            for each in frames
            if each.function.kind is Kind.PYTHON
        )
        in_libc = frames and "libc.so" in (frames[-1].function.module or "")
        samples.append(Sample(weight, places, frames[-1].function.name if in_libc else ""))
    return samples


def by_py_spy(pid: int, folder: Path, seconds: int) -> list[Sample]:
    """From the process's own CPU, as our tracer does. From another, stops fall in system calls."""

    def move_in() -> None:
        os.sched_setaffinity(0, os.sched_getaffinity(pid))
        wake_promptly()

    path = folder / "theirs.txt"
    options = ["-f", "raw", "--full-filenames", "-r", DEFAULT_RATE_HZ, "-d", seconds, "-p", pid]
    command = list(map(str, [py_spy.executable(), "record", "-o", path, *options]))
    subprocess.run(command, capture_output=True, check=True, timeout=120, preexec_fn=move_in)
    samples = []
    for line in path.read_text().splitlines():
        stack, _, count = line.rpartition(" ")
        found = filter(None, map(_FRAME.fullmatch, stack.split(";")))
        samples += [Sample(1, tuple(py_spy.place(*each.groups()) for each in found))] * int(count)
    return samples


def functions_and_lines(sample: Sample) -> set[Key]:
    keys: set[Key] = {("function", name, file) for name, file, _ in sample.path}
    keys |= {("line", *place) for place in sample.path}
    return keys | {("own line", *place) for place in sample.path[-1:]}


def shares(samples: list[Sample], keys_of: Callable[[Sample], Iterable[Key]]) -> dict[Key, float]:
    """By weight, as reports give them."""
    weights = Counter[Key]()
    for sample in samples:
        weights.update(dict.fromkeys(keys_of(sample), sample.weight))
    total = sum(sample.weight for sample in samples)
    return defaultdict(float, {key: weight / total for key, weight in weights.items()})


def worth(samples: list[Sample]) -> float:
    """So many samples of equal weight would have the same error."""
    return sum(each.weight for each in samples) ** 2 / sum(each.weight**2 for each in samples)


def differences(
    one: list[Sample], other: list[Sample], keys_of: Callable[[Sample], Iterable[Key]]
) -> list[Difference]:
    """The greatest first."""
    first, second = shares(one, keys_of), shares(other, keys_of)
    sizes, found = (worth(one), worth(other)), []
    for key in first.keys() | second.keys():
        count = first[key] * sizes[0] + second[key] * sizes[1]
        if _FEWEST <= count <= sum(sizes) - _FEWEST:
            pooled = count / sum(sizes)
            error = math.sqrt(pooled * (1 - pooled) * (1 / sizes[0] + 1 / sizes[1]))
            apart = abs(first[key] - second[key]) / error
            found.append(Difference(key, first[key], second[key], apart))
    return sorted(found, key=lambda each: -each.standard_errors)
