"""Reading large files of other profilers: the time, and that memory does not follow the size."""

import json
import random
from collections.abc import Iterator

from benchmarks.process import measure, scratch
from benchmarks.sections.settings import Settings
from benchmarks.tables import print_table
from tests.support import foreign_files
from tests.support.command import TRUESTACK

_NOTE = "Made-up files, imported once. Stacks have 20 frames; 96% of the trace is other events."


def run(settings: Settings) -> None:
    rows = []
    for name, parts in ("Chrome trace", _trace), ("speedscope", _speedscope), ("pprof", _pprof):
        with scratch() as folder:
            with (folder / "input").open("wb") as file:
                file.writelines(parts())
            used = measure([*TRUESTACK, "import", "input", "-o", "out"], folder)
            size = (folder / "input").stat().st_size / 1e6
        times = f"{used.wall:.1f}", f"{used.own_cpu:.1f}"
        rows.append([name, f"{size:.0f}", *times, f"{used.peak_mb:.0f}"])
    print_table("Large files", ["Format", "MB", "s", "CPU s", "truestack MB"], rows, _NOTE)


def _stacks() -> list[list[int]]:
    """2,000 different ones, of 500 functions."""
    chance = random.Random(1)
    return [[0, *chance.choices(range(1, 500), k=19)] for _ in range(2000)]


def _trace() -> Iterator[bytes]:
    task, start, first = foreign_files.trace_events()[:3]
    tasks = f",{json.dumps(task)}".encode() * 300
    yield json.dumps({"traceEvents": [start, first]}).encode()[:-2]
    for number in range(4000):
        chunk = foreign_files.trace_chunk(10**4 + number * 10**5, [], [2, 3] * 50)
        yield tasks + f",{json.dumps(chunk)}".encode()
    yield b"]}"


def _speedscope() -> Iterator[bytes]:
    track = foreign_files.sampled(_stacks() * 10, [1] * 20_000)
    yield foreign_files.speedscope([f"f{n}" for n in range(500)], *[track] * 25).encode()


def _pprof() -> Iterator[bytes]:
    types = "samples/count cpu/nanoseconds"
    samples = [([f"f{n}" for n in stack], [1, 10**6], {"a": "b"}) for stack in _stacks()]
    once, twice = (foreign_files.pprof(types, samples * n, strings_first=True) for n in (1, 2))
    yield from [once, *[twice[len(once) :]] * 249]
