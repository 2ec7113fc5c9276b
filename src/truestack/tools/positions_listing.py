"""A positions file as text."""

from collections.abc import Iterable, Iterator

from truestack.formats.positions_file import (
    CodeFreed,
    CodePositions,
    DeoptEvent,
    Record,
    SourceFunction,
)
from truestack.formats.text import counted
from truestack.model.positions import SourceFrame
from truestack.tools.positions_beside import PositionsFile


def positions_lines(positions: PositionsFile, indexes: set[int] | None) -> Iterator[str]:
    """Under their line numbers. With `indexes`, only damage and the records of that code."""
    yield f"{positions.path.name}, by line:"
    parts = [(line, f"DAMAGE  {cause}") for line, cause in positions.damage]
    parts += ((line, f"WARNING  {text}") for line, text in positions.warnings if indexes is None)
    parts += (
        (line, _summary(record))
        for line, record in positions.records
        if indexes is None or record.code_index in indexes
    )
    yield from (f"{line:>8}  {text}" for line, text in sorted(parts))
    if positions.fault:
        yield f"{'':>8}  UNUSABLE  {positions.fault}"


def position_notes(code: CodePositions) -> Iterator[tuple[int, str]]:
    """What holds from each code offset."""
    table = code.table
    for offset, position in zip(table.code_offsets, table.positions, strict=True):
        yield offset, _stack_text(table.expand(position))


def _summary(record: Record) -> str:
    match record:
        case CodePositions(index, tier, table, moved):
            return (
                f"CODE  {table.function.name}  index {index}  tier {tier or 'unknown'}"
                f"  {counted(len(table.positions), 'position')}"
                f"  {counted(len(table.inlinings), 'inlining')}{'  moved' * moved}"
            )
        case DeoptEvent():
            return (
                f"DEOPT  {record.function.name}  index {record.code_index}  {record.kind}:"
                f" {record.reason}  at {_stack_text(record.stack)}  time {record.time}"
            )
        case CodeFreed(time, index, address, size):
            return f"FREE  address {address:#x}  size {size}  index {index}  time {time}"


def _stack_text(frames: Iterable[SourceFrame[SourceFunction]]) -> str:
    return " < ".join(map(_frame_text, frames))


def _frame_text(frame: SourceFrame[SourceFunction]) -> str:
    if frame.function is None:
        return "(unresolved function)"
    line, column = frame.function.locate(frame.offset)
    return frame.function.name + (f" {line}" + (f":{column}" if column else "") if line else "")
