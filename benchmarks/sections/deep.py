"""Stacks that are deeper than the kernel's copy: how many reach the root, and how many wrongly."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.attaching import wait_until
from benchmarks.process import Command, Usage, beside, installed, measure, scratch
from benchmarks.profilers import Truestack
from benchmarks.sections.settings import Settings
from benchmarks.tables import NOT_MEASURED, percent, print_table
from benchmarks.workloads import PROGRAMS
from tests.support import machine
from tests.support.command import TRUESTACK
from truestack import store
from truestack.model.frames import Frame
from truestack.model.passes import nearest
from truestack.model.profile import End, Profile
from truestack.pipeline.pipeline_reasons import JOINED

_HEADER = ("Program", "Recorded", "Samples", "Whole", "Joined", "Wrong", "Recorder's CPU s", "MB")
# The shape, the depth in frames and the mean length of a caller's turn in milliseconds.
_GRAPHS = [
    ("unequal", 3000, 5),
    ("argument", 3000, 5),
    ("equal", 3000, 50),
    ("equal", 3000, 5),
    ("equal", 3000, 1),
    ("equal", 8000, 50),
]

Recorder = Callable[[Command, Path], Usage]


def run(settings: Settings) -> None:
    seconds = "1" if settings.quick else "4"
    rows = []
    for title, arguments, ways in _cases(seconds):
        for way in ways:
            with scratch() as folder:
                usage = _WAYS[way]([settings.node, *arguments], folder)
                cells = _cells(store.load(folder / Truestack.output))
            cpu = f"{usage.own_cpu:.1f}"
            rows.append([title, way, *cells, cpu, f"{usage.peak_mb:.0f}"])
    note = "Of the samples in TypeScript or in a leaf. Wrong is a share of the joined ones."
    print_table("Deep stacks", _HEADER, rows, note)


def _cases(seconds: str) -> Iterator[tuple[str, Command, list[str]]]:
    ways = ["launched", "attached", "ptrace"]
    ways += ["imported"] * bool(installed(machine.program, "perf"))
    if installed(machine.npm_package, "typescript"):
        yield "parser", [PROGRAMS / "deep_parser.js", seconds], ways
        if "imported" in ways:
            yield "compiler", [PROGRAMS / "compiler.js", "1"], ["imported, 8 KB"]
    for shape, depth, turn_ms in _GRAPHS:
        arguments = [PROGRAMS / "deep_callers.js", seconds, str(depth), str(turn_ms), shape]
        title = f"{shape}, {depth:,} frames, turns of {turn_ms} ms"
        yield title, arguments, ways[:3] if (shape, turn_ms) == ("equal", 5) else ["launched"]


def _cells(profile: Profile) -> list[object]:
    leaves = _of_samples(profile, lambda frame: _number(frame, "leaf"))
    callers = _of_samples(profile, lambda frame: _number(frame, "caller"))
    deep = leaves > 0 if leaves.any() else _of_samples(profile, _is_typescript) > 0
    joined = deep & (_of_samples(profile, lambda frame: frame.unsure == JOINED) > 0)
    wrong = joined & (leaves != callers)
    return [
        deep.sum(),
        percent((deep & (profile.samples["end"] == End.ROOT)).sum(), deep.sum()),
        percent(joined.sum(), deep.sum()),
        f"{wrong.sum()} ({percent(wrong.sum(), joined.sum(), 2)})"
        if leaves.any()
        else NOT_MEASURED,
    ]


def _of_samples(profile: Profile, label: Callable[[Frame], int]) -> NDArray[np.int32]:
    """Each sample's innermost label that is not 0. Stacks this deep are too slow to list."""
    labels = np.array([label(frame) for frame in profile.frames], np.int32)[profile.stack_frame]
    found = nearest(profile.stack_parent, labels > 0)[profile.samples["stack"]]
    return np.where(found >= 0, labels[found], 0)


def _is_typescript(frame: Frame) -> bool:
    return (frame.function.file or "").endswith("typescript.js")


def _number(frame: Frame, role: str) -> int:
    found = re.fullmatch(rf"{role}(\d)", frame.function.name)
    return int(found[1]) + 1 if found else 0


def _launched(*options: str) -> Recorder:
    def record(command: Command, folder: Path) -> Usage:
        return measure(Truestack(options).command(str(command[0]), command[1:], folder), folder)

    return record


def _attached(command: Command, folder: Path) -> Usage:
    with beside([*TRUESTACK, "run", "--", *command], folder) as program:
        wait_until(lambda: Path(f"/proc/{program.pid}/exe").samefile(command[0]))
        return measure(
            [*TRUESTACK, "record", "-p", str(program.pid), "-o", Truestack.output], folder
        )


def _imported(copy: int, command: Command, folder: Path) -> Usage:
    perf = [
        "perf",
        "record",
        "-k",
        "mono",
        "-F",
        "999",
        "--call-graph",
        f"dwarf,{copy}",
        "-m",
        "8M",
    ]
    flags = ["--log-code", "--perf-prof"]
    measure([*perf, command[0], *flags, *command[1:]], folder)
    return measure([*TRUESTACK, "import", "perf.data", "-o", Truestack.output], folder)


_WAYS: dict[str, Recorder] = {
    "launched": _launched("--sampler", "perf"),
    "attached": _attached,
    "ptrace": _launched("--sampler", "ptrace"),
    "imported": partial(_imported, 65528),
    "imported, 8 KB": partial(_imported, 8192),
}
