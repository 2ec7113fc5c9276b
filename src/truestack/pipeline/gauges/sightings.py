"""The registers of a few of each thread's samples, by which a runtime finds the thread's heap."""

import math
import struct
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cache

import numpy as np

from truestack import arch
from truestack.model.events import Samples
from truestack.runtimes.heap_meter import Sighting

# A thread's first batches are searched well. Most threads have no heap, so later ones are not.
_EAGER_BATCHES, _MANY, _FEW = 8, 48, 2


def sightings(
    samples: Samples, pid: int, known: Collection[int], batches: Counter[int]
) -> Iterator[Sighting]:
    """Of the threads that are not `known`. Nothing is done until they are asked for.

    `batches` counts, by tid, those that had samples of it.
    """
    rows = samples.rows
    own = np.flatnonzero((rows["pid"] == pid) & (rows["registers_offset"] >= 0))
    tids = rows["tid"][own]
    for tid in set(tids.tolist()).difference(known):
        its = own[tids == tid]
        batches[tid] += 1
        is_early = batches[tid] <= _EAGER_BATCHES
        wanted = _MANY if is_early else _FEW
        for row in rows[its[:: math.ceil(len(its) / wanted)]]:
            numbers = _register_numbers(int(row["register_mask"]))
            values = struct.unpack_from(f"{len(numbers)}Q", samples.data, row["registers_offset"])
            yield Sighting(tid, dict(zip(numbers, values, strict=True)), is_early)


@cache
def _register_numbers(mask: int) -> list[int]:
    numbers = arch.host().perf_registers
    return [numbers.get(bit, -1) for bit in range(mask.bit_length()) if mask >> bit & 1]
