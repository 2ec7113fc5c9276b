"""Source positions with their inlining stacks: one type for samples, line tables and deopts."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

NOT_INLINED = -1

FunctionT = TypeVar("FunctionT")


class SourcePosition(NamedTuple):
    """An offset in the script of the function that `inlining_id` names."""

    offset: int
    inlining_id: int = NOT_INLINED


class Inlining(NamedTuple, Generic[FunctionT]):
    """A function compiled into its caller. `function` is None when it cannot be identified."""

    function: FunctionT | None
    call: SourcePosition


class SourceFrame(NamedTuple, Generic[FunctionT]):
    """A function and the place being executed in it. None stands for what is not known."""

    function: FunctionT | None
    offset: int | None


class PositionTable(NamedTuple, Generic[FunctionT]):
    """The positions of one piece of code. Each holds from its code offset until the next."""

    function: FunctionT
    code_offsets: Sequence[int]
    positions: Sequence[SourcePosition]
    inlinings: Sequence[Inlining[FunctionT]] = ()

    def frames_at(self, code_offset: int) -> list[SourceFrame[FunctionT]]:
        row = bisect_right(self.code_offsets, code_offset) - 1
        if row < 0:
            return [SourceFrame(self.function, None)]
        return self.expand(self.positions[row])

    def expand(self, position: SourcePosition) -> list[SourceFrame[FunctionT]]:
        """The frames at a position, innermost first.

        An id that points nowhere, or into a cycle, gives one frame without a function.
        """
        frames: list[SourceFrame[FunctionT]] = []
        followed = set()
        while position.inlining_id != NOT_INLINED:
            if position.inlining_id in followed or not 0 <= position.inlining_id < len(
                self.inlinings
            ):
                return [*frames, SourceFrame(None, None), SourceFrame(self.function, None)]
            followed.add(position.inlining_id)
            inlining = self.inlinings[position.inlining_id]
            frames.append(SourceFrame(inlining.function, position.offset))
            position = inlining.call
        frames.append(SourceFrame(self.function, position.offset))
        return frames
