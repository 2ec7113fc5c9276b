"""Ties the slow paths of optimized code to the places that they serve.

Allocation, write barriers and conversions are emitted after a function's last block, and V8 gives
them no positions. The jump that leads to one has the position.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator

from truestack.arch import X86_64, Architecture

# A conditional jump, forwards by less than 16 MB. A match may begin inside another one.
_X86_JUMP = re.compile(rb"(?s)\x0f(?=[\x80-\x8f](...)\x00)|\xe9(?=(...)\x00)")
# Mask, opcode, and the offset's first bit and width: b, b.cond, cbz and cbnz, tbz and tbnz.
_AARCH64_JUMPS = (
    (0xFC000000, 0x14000000, 0, 26),
    (0xFF000010, 0x54000000, 5, 19),
    (0x7E000000, 0x34000000, 5, 19),
    (0x7E000000, 0x36000000, 5, 14),
)
# A jump back, long or short.
_X86_RETURN = re.compile(rb"(?s)\xe9(?=(...\xff))|\xeb(?=([\x80-\xff]))")
_X86_JUMP_BYTES = 6
_LONGEST_DETOUR = 128


class SlowPaths:
    """Maglev's, which follow all the code that has positions."""

    def __init__(self, arch: Architecture, code: bytes, last_placed: int) -> None:
        """`last_placed` is the last offset that has a position of its own."""
        jumps = _x86_jumps(code) if arch is X86_64 else _aarch64_jumps(code)
        self._sources: dict[int, int] = {}
        for source, target in jumps:
            if max(source, last_placed) < target < len(code):
                self._sources.setdefault(target, source)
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
        if jump and jump[1] and row_start < resumes + int.from_bytes(jump[1], "little") <= offset:
            return source
    return offset


def _x86_jumps(code: bytes) -> Iterator[tuple[int, int]]:
    for jump in _X86_JUMP.finditer(code):
        end = jump.start() + (_X86_JUMP_BYTES if jump[1] else 5)
        yield jump.start(), end + int.from_bytes(jump[1] or jump[2], "little")


def _aarch64_jumps(code: bytes) -> Iterator[tuple[int, int]]:
    for index, word in enumerate(memoryview(code)[: len(code) & ~3].cast("I")):
        for mask, opcode, shift, width in _AARCH64_JUMPS:
            distance = word >> shift & (1 << width) - 1
            if word & mask == opcode and not distance >> width - 1:
                yield 4 * index, 4 * (index + distance)
