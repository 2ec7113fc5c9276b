"""Checks of unwinding records: their order, their layout and the range that they cover."""

import functools
from bisect import bisect_left
from itertools import pairwise

from truestack.arch import Architecture
from truestack.errors import FormatError
from truestack.formats.eh_frame import DATAREL, SDATA4, header_table, parse_header
from truestack.formats.jitdump import Load, Unwinding, padded
from truestack.formats.text import counted
from truestack.tools.check.dump_findings import Findings
from truestack.tools.dump_file import DumpFile, Function
from truestack.tools.unwinding_records import HARMLESS_SHORTFALL, Tables

_ADDRESS_MASK = 2**64 - 1


def check_unwinding(dump: DumpFile, findings: Findings) -> None:
    for function in dump.functions:
        load, unwinding, tables = function.load, function.unwinding, function.tables
        if unwinding is None or tables is None:
            findings.add("no-unwinding", load, "it has no unwinding record")
            continue
        if unwinding.offset > load.offset:
            findings.add("unwinding-order", load, "its unwinding record comes after its load")
        _check_layout(load, unwinding, tables, findings)
        if tables.entries:
            _check_range(load, tables, findings)
            _check_rules(dump.architecture, load, tables, findings)
    _check_spacing(dump.functions, findings)
    _check_reuse(dump.functions, findings)


def _check_layout(load: Load, unwinding: Unwinding, tables: Tables, findings: Findings) -> None:
    size = len(unwinding.data)
    if tables.header_first:
        findings.add("eh-frame-hdr-order", load, ".eh_frame_hdr comes before .eh_frame")
    elif not 0 < unwinding.header_size <= size:
        message = f"the header's size is {unwinding.header_size}, in {size} bytes of data"
        findings.add("eh-frame-hdr-missing", load, message)
    elif tables.fault or (any(tables.frame) and not tables.entries):
        findings.add("cfi-invalid", load, tables.fault or ".eh_frame holds no FDE")
    elif fault := _header_fault(load, tables):
        findings.add("eh-frame-hdr-table", load, fault)
    if tables.entries and unwinding.mapped_size < size:
        message = f"the mapped size is {unwinding.mapped_size}, for {size} bytes of tables"
        findings.add("mapped-size", load, message)


def _header_fault(load: Load, tables: Tables) -> str | None:
    frame_start = padded(load.size)
    rows = _search_table(tables.header, frame_start + len(tables.frame))
    if isinstance(rows, str):
        return rows
    if len(rows) != len(tables.entries):
        fdes = counted(len(tables.entries), "FDE")
        return f"the search table has {counted(len(rows), 'row')}, for {fdes}"
    for (start, fde), entry in zip(rows, tables.entries, strict=True):
        if fde - frame_start != entry.fde.offset:
            return (
                f"the search table puts an FDE at offset {fde - frame_start} of .eh_frame,"
                f" but it is at {entry.fde.offset}"
            )
        # A row that agrees with a misplaced FDE, or with the code, is left to fde-range.
        if start not in (entry.start & _ADDRESS_MASK, entry.start - tables.span[0]):
            distance = (start - entry.start + 2**63) % 2**64 - 2**63
            return f"the search table puts the code {distance:+} bytes from where the FDE does"
    return None


@functools.lru_cache(maxsize=4096)
def _search_table(header: bytes, address: int) -> list[tuple[int, int]] | str:
    """The rows, or why perf cannot read them."""
    try:
        parsed = parse_header(header, address)
        if parsed.count and parsed.table_encoding != DATAREL | SDATA4:
            return f"the search table has the encoding {parsed.table_encoding:#x}"
        return list(header_table(header, address))
    except FormatError as error:
        return str(error)


def _check_range(load: Load, tables: Tables, findings: Findings) -> None:
    if tables.absolute:
        findings.add("fde-absolute", load, "its FDE holds an absolute address")
    start, end = tables.span
    if (start, end) == (0, load.size):
        return
    message = f"the FDE covers bytes {start} to {end}, and the code 0 to {load.size}"
    if tables.fits(load.size):
        findings.add("fde-range", load, f"{message}; only padding is that short", "note")
    else:
        findings.add("fde-range", load, message + _likely_cause(start, end - start, load.size))


def _likely_cause(start: int, fde_size: int, size: int) -> str:
    if not 0 <= size - fde_size <= HARMLESS_SHORTFALL and start == padded(size) - padded(fde_size):
        return f": the tables were made for {fde_size} bytes of code"
    if start == -8 and padded(size) % 16:
        return ": the tables were made for alignment to 16"
    return ""


def _check_rules(arch: Architecture | None, load: Load, tables: Tables, findings: Findings) -> None:
    for entry in tables.entries:
        column = entry.fde.cie.return_column
        if arch and column != arch.return_column:
            message = f"the return column is {column}, and on {arch.name} {arch.return_column}"
            findings.add("cfi-invalid", load, message)
        elif not entry.rules or entry.rules[0][0]:
            findings.add("cfi-invalid", load, "no CFA is defined at its first instruction")
        elif entry.rules[-1][0] > entry.size:
            message = f"a rule starts at byte {entry.rules[-1][0]} of an FDE for {entry.size}"
            findings.add("cfi-past-end", load, message)


def _check_spacing(functions: list[Function], findings: Findings) -> None:
    """Perf maps each function's tables right after it, whatever else is there."""
    order = sorted(range(len(functions)), key=lambda index: functions[index].load.address)
    loads = [functions[index].load for index in order]
    starts = [load.address for load in loads]
    # A dump never says that code is gone. Where addresses are reused, an old neighbour may be.
    reuses = any(one.address + one.size > other.address for one, other in pairwise(loads))
    for index, load in zip(order, loads, strict=True):
        unwinding, end = functions[index].unwinding, load.address + load.size
        if unwinding is None or not unwinding.mapped_size:
            continue
        mapped_end = load.address + padded(load.size) + unwinding.mapped_size
        if reuses:
            near = [function.load for function in functions[max(index - 1, 0) : index + 2]]
        else:
            first = bisect_left(starts, end)
            near = loads[first : first + 1]
        for other in near:
            if other is not load and other.pid == load.pid and end <= other.address < mapped_end:
                overlap = counted(mapped_end - other.address, "byte")
                findings.add("tables-overlap", load, f"its tables run {overlap} into {other.name}")
                break


def _check_reuse(functions: list[Function], findings: Findings) -> None:
    """Compares each function with the one that reaches furthest of those that start by then."""
    furthest: dict[int, Function] = {}
    reported: set[int] = set()
    for function in sorted(functions, key=lambda each: each.load.address):
        load = function.load
        other = furthest.setdefault(load.pid, function)
        end = other.load.address + other.load.size
        if load.address < end:
            earlier, later = sorted((other, function), key=lambda each: each.load.offset)
            if later.load.offset not in reported and _has_stale_rules(earlier, later):
                reported.add(later.load.offset)
                findings.add("address-reuse", later.load, f"it replaces {earlier.load.name}")
        if load.address + load.size >= end:
            furthest[load.pid] = function


def _has_stale_rules(earlier: Function, later: Function) -> bool:
    if earlier.tables is None or not earlier.tables.entries:
        return False
    same_place = earlier.load.address == later.load.address
    return not (same_place and later.tables and later.tables.frame == earlier.tables.frame)
