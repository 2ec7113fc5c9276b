"""A jitdump as text: its records, and each function's code beside its rules and lines."""

import heapq
from bisect import bisect_right
from collections.abc import Iterator
from itertools import chain

from truestack.arch import Architecture
from truestack.formats.jitdump import (
    Close,
    Damage,
    DebugInfo,
    Header,
    Load,
    Move,
    Record,
    Unwinding,
)
from truestack.formats.positions_file import CodePositions
from truestack.formats.text import counted, printable
from truestack.tools.cfi_audit import audit, has_false_code
from truestack.tools.dump_file import DumpFile, Function
from truestack.tools.positions_listing import position_notes, positions_lines
from truestack.tools.rule_text import rule_text
from truestack.tools.unwinding_records import rules_in
from truestack.unwind.flow.decoder import disassemble

_INDENT = " " * 10
_SHOWN_BYTES = 8
# After bytes that are no instruction, start again with this much, so that data costs linear time.
_STRETCH = 4096


def listing(dump: DumpFile, *, name_part: str | None, with_code: bool) -> Iterator[str]:
    """With `name_part`, only the records of functions whose name holds it."""
    if dump.header:
        yield _header_line(dump.header, dump.architecture)
    elif not dump.damage:
        yield "the file is empty"
    owners = {
        record.offset: function
        for function in dump.functions
        for record in (function.load, function.unwinding, function.lines)
        if record
    }
    parts: Iterator[Record | Damage] = heapq.merge(
        dump.records, dump.damage, key=lambda part: part.offset
    )
    for part in parts:
        if isinstance(part, Damage):
            yield f"{part.offset:>8}  DAMAGE  {counted(part.length, 'byte')}: {part.cause}"
            continue
        function = owners.get(part.offset)
        if name_part is not None and not (function and name_part in function.load.name):
            continue
        yield printable(f"{part.offset:>8}  {_summary(part)}  time {part.time}")
        if function and isinstance(part, Unwinding):
            yield from (_INDENT + line for line in _table_lines(function))
        if function and isinstance(part, Load) and with_code and dump.architecture:
            positions = dump.positions.by_index.get(part.code_index) if dump.positions else None
            for line in _code_lines(dump.architecture, function, positions):
                yield printable(_INDENT + line.rstrip())
    if dump.positions:
        chosen = {f.load.code_index for f in dump.functions if (name_part or "") in f.load.name}
        yield ""
        lines = positions_lines(dump.positions, None if name_part is None else chosen)
        yield from map(printable, lines)


def _header_line(header: Header, arch: Architecture | None) -> str:
    return (
        f"{0:>8}  HEADER  version {header.version}  size {header.size}"
        f"  machine {header.elf_machine} ({arch.name if arch else 'unknown'})"
        f"  pid {header.pid}  flags {header.flags:#x}  time {header.time}"
    )


def _summary(record: Record) -> str:
    match record:
        case Load():
            return (
                f"LOAD  {record.name}  address {record.address:#x}  size {record.size}"
                f"  index {record.code_index}  pid {record.pid}  tid {record.tid}"
            )
        case Move():
            return (
                f"MOVE  {record.old_address:#x} to {record.new_address:#x}  size {record.size}"
                f"  index {record.code_index}"
            )
        case DebugInfo():
            return f"DEBUG_INFO  address {record.address:#x}  {counted(record.row_count, 'row')}"
        case Unwinding():
            return (
                f"UNWINDING_INFO  size {len(record.data)}  header size {record.header_size}"
                f"  mapped size {record.mapped_size}"
            )
        case Close():
            return "CLOSE"
        case _:
            return f"UNKNOWN  id {record.id}  size {record.length}"


def _table_lines(function: Function) -> Iterator[str]:
    tables = function.tables
    assert tables is not None
    for entry in tables.entries:
        yield f"FDE for bytes {entry.start} to {entry.start + entry.size} of {function.load.size}"
    if tables.fault:
        yield f"unreadable: {tables.fault}"
    elif not tables.entries:
        yield "no FDE: unwind by frame pointer"


def _code_lines(
    arch: Architecture, function: Function, positions: CodePositions | None
) -> Iterator[str]:
    """Rules and lines stand where the dump puts them, beside the instruction that they fall in."""
    code, address = function.code, function.load.address
    notes = [
        (offset, rule_text(arch, rule))
        for offset, rule in rules_in(list(function.tables.entries) if function.tables else [])
    ]
    for row in function.lines.rows() if function.lines else ():
        notes.append((row.address - address, f"{row.file}:{row.line}"))
    notes += position_notes(positions) if positions else ()
    notes += _faults(arch, function)
    notes.sort(key=lambda note: note[0])
    offsets = [offset for offset, _ in notes]
    shown = 0
    for offset, size, text in chain(_instructions(arch, code), [(len(code), 2**65, "")]):
        data = code[offset : offset + size]
        data_text = data[:_SHOWN_BYTES].hex() + ".." * (len(data) > _SHOWN_BYTES)
        left = f"{offset:>5x}  {data_text:<18}  {text}" if data else ""
        upto = bisect_right(offsets, offset + size - 1)
        if shown == upto and left:
            yield left
        for at, note in notes[shown:upto]:
            yield f"{left:<68}  {note}{'' if at == offset and data else f' (at {at:#x})'}"
            left = ""
        shown = upto


def _faults(arch: Architecture, function: Function) -> list[tuple[int, str]]:
    tables, size = function.tables, function.load.size
    if tables is None or not tables.fits(size) or has_false_code(arch, function):
        return []
    faults = audit(arch, function.code, tables.repaired(size)).faults
    return [(fault.offset, f"WRONG: {fault.text}") for fault in faults]


def _instructions(arch: Architecture, code: bytes) -> Iterator[tuple[int, int, str]]:
    offset = 0
    while offset < len(code):
        start = offset
        for at, size, mnemonic, operands in disassemble(
            arch, code[start : start + _STRETCH], start
        ):
            yield at, size, f"{mnemonic} {operands}"
            offset = at + size
        if offset == start:
            yield offset, arch.code_alignment, "(no instruction)"
            offset += arch.code_alignment
