"""Decodes the position and inlining tables of a code-source-info line."""

import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from truestack.formats.v8_log import CodeSourceInfo
from truestack.model.positions import NOT_INLINED, Inlining, PositionTable, SourcePosition
from truestack.runtimes.v8.scripts import JsFunction

_T = TypeVar("_T")

_NUMBER_AND_POSITION = re.compile(rb"(\d{0,10})O(-?\d{1,10})(?:I(\d{1,10}))?")
_FUNCTION = re.compile(rb"S(0x[0-9a-f]{1,16})")
_NO_POSITION = SourcePosition(-1)


class _Decoded(Sequence[_T]):
    """Decodes a row when it is looked at: a table may have thousands, and samples hit a few."""

    __slots__ = ("_decode", "_rows")

    def __init__(self, rows: list[bytes], decode: Callable[[bytes], _T]) -> None:
        self._rows, self._decode = rows, decode

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: Any) -> Any:
        return self._decode(self._rows[index])


def inlined_addresses(info: CodeSourceInfo) -> list[int]:
    return [int(address, 16) for address in _FUNCTION.findall(info.functions)]


def position_table(
    function: JsFunction, info: CodeSourceInfo, inlined: Sequence[JsFunction | None]
) -> PositionTable[JsFunction]:
    """`inlined` are the functions that `inlined_addresses` held when the line was written."""

    def inlining(row: bytes) -> Inlining[JsFunction]:
        # A function that is inlined into itself has no entry in the list.
        if row.startswith(b"O"):
            return Inlining(function, _position(row))
        index = _number(row)
        return Inlining(inlined[index] if 0 <= index < len(inlined) else None, _position(row))

    rows = info.positions.split(b"C")[1:]
    return PositionTable(
        function,
        _Decoded(rows, _number),
        _Decoded(rows, _position),
        _Decoded(info.inlinings.split(b"F")[1:], inlining),
    )


def _number(row: bytes) -> int:
    digits = row[:11].partition(b"O")[0]
    return int(digits) if digits.isdigit() else -1


def _position(row: bytes) -> SourcePosition:
    if (found := _NUMBER_AND_POSITION.fullmatch(row)) is None:
        return _NO_POSITION
    return SourcePosition(int(found[2]), int(found[3]) if found[3] else NOT_INLINED)
