"""Decodes the position and inlining tables of a code-source-info line."""

import re
from collections.abc import Sequence

from truestack.formats.v8_log import CodeSourceInfo
from truestack.model.positions import NOT_INLINED, Inlining, PositionTable, SourcePosition
from truestack.runtimes.v8.scripts import JsFunction

_POSITION = re.compile(rb"C(\d{1,10})O(-?\d{1,10})(?:I(\d{1,10}))?")
_INLINING = re.compile(rb"F(\d{0,10})O(-?\d{1,10})(?:I(\d{1,10}))?")
_FUNCTION = re.compile(rb"S(0x[0-9a-f]{1,16})")


def inlined_addresses(info: CodeSourceInfo) -> list[int]:
    return [int(address, 16) for address in _FUNCTION.findall(info.functions)]


def position_table(
    function: JsFunction, info: CodeSourceInfo, inlined: Sequence[JsFunction | None]
) -> PositionTable[JsFunction]:
    """`inlined` are the functions that `inlined_addresses` held when the line was written."""
    inlinings = []
    for index, offset, parent in _INLINING.findall(info.inlinings):
        # A function that is inlined into itself has no entry in the list.
        callee = (
            function if not index else inlined[int(index)] if int(index) < len(inlined) else None
        )
        inlinings.append(Inlining(callee, _position(offset, parent)))
    rows = _POSITION.findall(info.positions)
    code_offsets = [int(code_offset) for code_offset, _, _ in rows]
    positions = [_position(offset, inlining_id) for _, offset, inlining_id in rows]
    return PositionTable(function, code_offsets, positions, inlinings)


def _position(offset: bytes, inlining_id: bytes) -> SourcePosition:
    return SourcePosition(int(offset), int(inlining_id) if inlining_id else NOT_INLINED)
