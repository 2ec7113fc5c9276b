"""The places in optimized code from which V8 can go back to the interpreter.

For each it keeps the frames to rebuild, so these are the exact inlined stack there. `Error.stack`
is made from the same.
"""

import struct
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property

from truestack.errors import FormatError
from truestack.formats.v8_tables import translated_frames, translated_functions
from truestack.runtimes.v8.code import MAGLEV
from truestack.runtimes.v8.heap.build import Build
from truestack.runtimes.v8.heap.memory import UnreadableError, smi

# A function's index among the literals, and an offset in its bytecode. Outermost first.
Translation = list[tuple[int, int]]

_ENTRY_WORDS, _TRANSLATION, _PC = 3, 1, 2
_EXIT_BYTES = 4
# Far more than V8 inlines into each other.
_DEEPEST = 1024
_SAFEPOINTS_HEADER = struct.Struct("<4I")


class DeoptPoints:
    """Points are numbered as their exits, which lie in a row: the eager ones, then the lazy."""

    def __init__(
        self,
        build: Build,
        tier: str,
        data: Sequence[int],
        translations: bytes,
        instructions: bytes,
        metadata: bytes,
    ) -> None:
        """`data` is the code's DeoptimizationData. Raises FormatError."""
        layout, self._conventions = build.layout, build.conventions
        if len(data) < layout.deopt_entries or (len(data) - layout.deopt_entries) % _ENTRY_WORDS:
            raise UnreadableError("not the data of deopts")
        self._layout, self._tier, self._translations = layout, tier, translations
        self._instructions, self._metadata = instructions, metadata
        self._entries = data[layout.deopt_entries :]
        self._count = len(self._entries) // _ENTRY_WORDS
        self._first_exit = smi(data[layout.deopt_first_exit])
        self._eager_count = min(smi(data[layout.deopt_first_exit + 1]), self._count)
        if self._eager_count < 0:
            raise UnreadableError("not the data of deopts")
        self.functions = translated_functions(translations, layout.translation_opcodes)

    def at_return(self, offset: int) -> Translation | None:
        """For the call that returns to this offset, if it can lead to a deopt."""
        point = self._by_return.get(offset)
        exit_, rest = divmod(offset - self._first_exit, _EXIT_BYTES)
        if point is None and not rest and 0 <= exit_ <= self._count:
            # A lazy deopt makes a call return to its exit. An eager exit is itself a call.
            point = exit_ if self._eager_count <= exit_ < self._count else exit_ - 1
        return None if point is None or point < 0 else self._translation(point)

    def around(self, offset: int) -> tuple[Translation | None, Translation | None, int]:
        """At the last check or call that ends by this offset, at the next, and their distance."""
        ends, points = self._anchors
        following = bisect_right(ends, offset)
        start = ends[following - 1] if following else 0
        end = ends[following] if following < len(ends) else self.last_return
        return (
            self._translation(points[following - 1]) if following else None,
            self._translation(points[following]) if following < len(points) else None,
            end - start,
        )

    @cached_property
    def last_return(self) -> int:
        """Where Maglev's last epilogue ends. Its slow paths come after that."""
        ends = [each.end() for each in self._conventions.epilogue.finditer(self._instructions)]
        return ends[-1] if ends else 0

    def _translation(self, point: int) -> Translation | None:
        index = smi(self._entries[_ENTRY_WORDS * point + _TRANSLATION])
        try:
            frames = translated_frames(self._translations, index, self._layout.translation_opcodes)
        except FormatError:
            return None
        # A wrong index may start within an operation, and so show what no translation holds.
        is_sound = len(frames) <= _DEEPEST and self.functions.issuperset(x for x, _ in frames)
        return frames if is_sound else None

    @cached_property
    def _by_return(self) -> dict[int, int]:
        if self._tier == MAGLEV:
            return self._safepoints()
        returns = self._entries[_PC::_ENTRY_WORDS]
        return {smi(returns[point]): point for point in range(self._eager_count, self._count)}

    def _safepoints(self) -> dict[int, int]:
        """As src/codegen/maglev-safepoint-table.h reads them."""
        table, at = self._metadata, _SAFEPOINTS_HEADER.size
        if len(table) < at:
            return {}
        first = self._layout.safepoint_count_word
        count, encoding = _SAFEPOINTS_HEADER.unpack_from(table)[first : first + 2]
        registers, pc, index = (encoding >> shift & 7 for shift in (1, 4, 7))
        size = pc + index + pc + 1 + registers
        if not encoding & 1 or at + count * size > len(table):
            return {}
        points = {}
        for row in range(at, at + count * size, size):
            point = int.from_bytes(table[row + pc : row + pc + index], "little") - 1
            if 0 <= point < self._count:
                points[int.from_bytes(table[row : row + pc], "little")] = point
        return points

    @cached_property
    def _anchors(self) -> tuple[list[int], list[int]]:
        anchors = dict(self._by_return)
        jumps = self._conventions.jumps_past(self._instructions, max(self._first_exit, 0))
        for end, target in jumps:
            exit_, rest = divmod(target - self._first_exit, _EXIT_BYTES)
            if not rest and 0 <= exit_ < self._eager_count:
                anchors[end] = exit_
        ends = sorted(anchors)
        return ends, [anchors[end] for end in ends]
