"""Ties the slow paths of optimized code to the places that they serve.

Allocation, write barriers and conversions are emitted after a function's last block, and V8 gives
them no positions. The jump that leads to one has the position.
"""

from bisect import bisect_right

from truestack.arch import Architecture
from truestack.unwind.flow.analyser import forward_jumps

# The jumps of x86-64 that are shorter than this stay within a path.
_FAR_JUMP_BYTES = 4


class SlowPaths:
    """Maglev's, which follow all the code that has positions."""

    def __init__(self, arch: Architecture, code: bytes, last_placed: int) -> None:
        """`last_placed` is the last offset that has a position of its own."""
        jumps = forward_jumps(arch, code, last_placed, _FAR_JUMP_BYTES)
        # The first jump to each slow path counts.
        self._sources = {target: source for source, target in reversed(jumps)}
        self._starts = sorted(self._sources)

    def origin(self, offset: int) -> int:
        """Where the main path was left, or `offset` itself if it lies on it."""
        while index := bisect_right(self._starts, offset):
            offset = self._sources[self._starts[index - 1]]
        return offset
