"""Finds the constant that some JITs add to every address in their line tables."""

from collections.abc import Sequence
from typing import NamedTuple

from truestack.tools.dump_file import Function

# Where .text has been in perf's generated files. Before 2020 perf forgot to add that itself.
# It is GEN_ELF_TEXT_OFFSET, in Linux's tools/perf/util/genelf.h.
_TEXT_OFFSETS = (0x40, 0x80)
# Damaged tables must not hide what all the others show.
_AGREEING_SHARE = 0.95


class LineTable(NamedTuple):
    function: Function
    # Row by row. Offsets count from the code's first byte and are as written, bias included.
    offsets: list[int]
    lines: list[int]
    files: list[str]


def line_tables(functions: Sequence[Function]) -> list[LineTable]:
    tables = []
    for function in functions:
        if function.lines is not None:
            rows, address = function.lines.rows(), function.load.address
            offsets = [row.address - address for row in rows]
            tables.append(
                LineTable(function, offsets, [row.line for row in rows], [row.file for row in rows])
            )
    return tables


def line_bias(tables: Sequence[LineTable]) -> int:
    """A bias shows as tables that never start before it, and start at it or run past the code."""
    spans = [(min(t.offsets), max(t.offsets), t.function.load.size) for t in tables if t.offsets]
    best, best_evidence = 0, 0
    for bias in _TEXT_OFFSETS:
        fitting = [span for span in spans if bias <= span[0] and span[1] <= span[2] + bias]
        evidence = sum((first == bias) + (last > size) for first, last, size in fitting)
        if len(fitting) >= _AGREEING_SHARE * len(spans) and evidence > best_evidence:
            best, best_evidence = bias, evidence
    return best
