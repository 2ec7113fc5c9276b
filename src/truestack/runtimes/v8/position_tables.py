"""Decodes the position and inlining tables of a code-source-info line."""

import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from truestack.formats.v8_log import CodeSourceInfo
from truestack.formats.v8_positions import position_rows
from truestack.model.positions import Inlining, PositionTable, SourcePosition
from truestack.runtimes.v8.functions import JsFunction

_T = TypeVar("_T")

_FUNCTION = re.compile(rb"S(0x[0-9a-f]{1,16})")


class OnDemand(Sequence[_T]):
    """Makes a row when it is looked at: a table may have thousands, and samples hit a few."""

    __slots__ = ("_length", "_make")

    def __init__(self, length: int, make: Callable[[int], _T]) -> None:
        self._length, self._make = length, make

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        return self._make(index)


def inlined_addresses(info: CodeSourceInfo) -> list[int]:
    return [int(address, 16) for address in _FUNCTION.findall(info.functions)]


def position_table(
    function: JsFunction, info: CodeSourceInfo, inlined: Callable[[int], JsFunction | None]
) -> PositionTable[JsFunction]:
    """`inlined` gives the function that the n-th of `inlined_addresses` held at the time."""
    code_offsets, offsets, ids = position_rows(info.positions, b"C")
    positions = OnDemand(len(offsets), lambda row: SourcePosition(offsets[row], ids[row]))
    if not info.inlinings:
        return PositionTable(function, code_offsets, positions)
    callees, call_offsets, call_ids = position_rows(info.inlinings, b"F")

    def inlining(row: int) -> Inlining[JsFunction]:
        call, index = SourcePosition(call_offsets[row], call_ids[row]), callees[row]
        # A function that is inlined into itself has no entry in the list.
        if index < 0:
            return Inlining(function if call.offset >= 0 else None, call)
        return Inlining(inlined(index), call)

    return PositionTable(function, code_offsets, positions, OnDemand(len(callees), inlining))
