"""Rebuilds the stacks that agents/native/stack_copies.c sends, as samples for the walk."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from truestack.model.events import RAW_SAMPLE, Samples
from truestack.pipeline.hooks.ring import Kind, Records
from truestack.pipeline.window import ALLOCATION_EVENT

_DEEPEST, _BLOCK_SIZE, _WORD = 8 << 20, 32, 8
_BLOCK = np.dtype([("index", "<u4"), ("bytes", np.void, _BLOCK_SIZE)])
# Whole stacks can take a thousand times the room of their records.
_MOST_BYTES_A_READING = 256 << 20


class StackImage:
    """One thread's stack as of its last record. The image ends at the top of the stack."""

    def __init__(self, pid: int, tid: int) -> None:
        self._pid, self._tid = pid, tid
        # It takes no memory until it is used.
        self._blocks = np.zeros(_DEEPEST // _BLOCK_SIZE, _BLOCK["bytes"])

    def samples(self, records: Records) -> Samples:
        """One for each allocation, in order of time."""
        data = bytearray()
        found = np.array(list(self._copies(records, data)), np.uint64).reshape(-1, 5)
        rows: NDArray[np.void] = np.zeros(len(found), RAW_SAMPLE)
        columns = "time", "register_mask", "registers_offset", "stack_offset", "stack_size"
        for name, column in zip(columns, found.T, strict=True):
            rows[name] = column
        rows["pid"], rows["tid"], rows["event"] = self._pid, self._tid, ALLOCATION_EVENT
        return Samples(rows[np.argsort(rows["time"], kind="stable")], memoryview(data))

    def _copies(self, records: Records, data: bytearray) -> Iterator[tuple[int, ...]]:
        image = self._blocks.view(np.uint8).data
        for kind, _, size, time, payload in records.with_texts([Kind.STACK_BLOCKS, Kind.ALLOCATED]):
            if kind == Kind.STACK_BLOCKS:
                changed = np.frombuffer(payload, _BLOCK, len(payload) // _BLOCK.itemsize)
                self._blocks.put(changed["index"], changed["bytes"], mode="clip")
                continue
            mask = int.from_bytes(payload[:_WORD], "little")
            if len(payload) != _WORD * (1 + mask.bit_count()) or time < 0:
                continue
            if size > _DEEPEST or len(data) > _MOST_BYTES_A_READING:
                size = 0
            yield time, mask, len(data), len(data) + len(payload) - _WORD, size
            data += payload[_WORD:]
            data += image[_DEEPEST - size :]
