"""How often the lesser of V8's tables mislead, where a better one can judge them.

The compiler is recorded, and each place in optimized code that was sampled counts once.
"""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import chdir
from unittest import mock

import truestack
from benchmarks.process import installed, scratch
from benchmarks.tables import print_table
from benchmarks.workloads import PROGRAMS
from tests.support import machine
from tests.support.recording import environment
from truestack.model.frames import Frame
from truestack.runtimes.v8.heap.heap_code import OptimizedCode

_ROUNDS = 4
_CALLS, _LEAVES = "calls, by the table of positions", "Maglev's leaves, by the nearest checks"

Counts = Counter[tuple[str, bool, bool]]


def _functions(frames: Sequence[Frame]) -> list[object]:
    return [frame.function for frame in frames]


def _compare(node: str) -> Counts:
    """By the kind of place, whether the lesser way is wrong, and whether it has a mark."""
    counts: Counts = Counter()
    best = OptimizedCode.frames

    def frames(code: OptimizedCode, offset: int) -> Sequence[Frame]:
        true = best(code, offset)
        if code.table is not None and code.is_deopt_point(offset):
            is_marked = bool(code.table.inlinings) and code.lacks_own_position(offset)
            counts[
                _CALLS, _functions(code.frames_by_table(offset)) != _functions(true), is_marked
            ] += 1
        elif code.table is not None and code.tier == "maglev":
            guess = code.frames_by_anchors(offset)
            counts[_LEAVES, _functions(guess) != _functions(true), bool(guess[0].unsure)] += 1
        return true

    with (
        scratch() as folder,
        chdir(folder),
        mock.patch.object(OptimizedCode, "frames", frames),
        mock.patch.dict(os.environ, environment(node)),
    ):
        truestack.record([node, str(PROGRAMS / "compiler.js"), str(_ROUNDS)], rate_hz=1999)
    return counts


def main() -> None:
    rows = []
    for major in (20, 22, 26):
        if node := installed(machine.node, major):
            counts = _compare(node)
            for kind in sorted({kind for kind, _, _ in counts}):
                wrong, marked = (
                    sum(n for key, n in counts.items() if key[0] == kind and key[column])
                    for column in (1, 2)
                )
                places = sum(n for key, n in counts.items() if key[0] == kind)
                rows.append([major, kind, places, wrong, marked, counts[kind, True, False]])
    print_table(
        "V8's tables", ["Node", "Places", "Count", "Wrong", "Marked", "Wrong, unmarked"], rows
    )


if __name__ == "__main__":
    main()
