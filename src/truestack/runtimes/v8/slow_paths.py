"""Ties the slow paths of optimized code to the places that they serve.

Allocation, write barriers and conversions are emitted after a function's last block, and V8 gives
them no positions. The jump that leads to one has the position.
"""

import re
from bisect import bisect_right

from truestack.arch import Architecture
from truestack.unwind.flow.analyser import forward_jumps

# A conditional jump, forwards by less than 16 MB.
_X86_JUMP = re.compile(rb"(?s)\x0f[\x80-\x8f](...)\x00")
# A jump back, long or short.
_X86_RETURN = re.compile(rb"(?s)\xe9(?=(...\xff))|\xeb(?=([\x80-\xff]))")
_X86_JUMP_BYTES = 6
# The jumps of x86-64 that are shorter than this stay within a path.
_FAR_JUMP_BYTES = 4
_LONGEST_DETOUR = 128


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


def x86_detour_origin(code: bytes, offset: int, row_start: int) -> int:
    """As `origin`, for TurboFan, whose slow paths seem to continue some row of its table.

    They are known by going back to the instruction after the jump that led to them.
    """
    for back in _X86_RETURN.finditer(code, offset, offset + _LONGEST_DETOUR):
        distance = back[1] or back[2]
        resumes = back.end() + len(distance) + int.from_bytes(distance, "little", signed=True)
        source = resumes - _X86_JUMP_BYTES
        jump = _X86_JUMP.match(code, source) if source >= 0 else None
        if jump and row_start < resumes + int.from_bytes(jump[1], "little") <= offset:
            return source
    return offset
