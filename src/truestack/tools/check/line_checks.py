"""Checks of line tables."""

from truestack.arch import Architecture
from truestack.formats.jitdump import DebugInfo
from truestack.tools.check.dump_findings import Findings
from truestack.tools.dump_file import DumpFile
from truestack.tools.line_bias import LineTable
from truestack.unwind.flow.decoder import LONGEST_INSTRUCTION, disassemble

# Data between instructions puts a disassembler out of step for a while, so a few misses are normal.
_FEWEST_MISSES = 3
_LEAST_MISSED_SHARE = 1 / 3


def check_lines(dump: DumpFile, tables: list[LineTable], bias: int, findings: Findings) -> None:
    load_before = {
        later.load.offset: earlier.load.offset
        for earlier, later in zip(dump.functions, dump.functions[1:], strict=False)
    }
    for table in tables:
        load, record = table.function.load, table.function.lines
        assert record is not None
        if not load_before.get(load.offset, 0) < record.offset < load.offset:
            side = "after its load" if record.offset > load.offset else "before another load"
            findings.add("line-order", load, f"its line table comes {side}")
        if damage := _damage(record, table):
            findings.add("line-damaged", load, damage)
        if not table.offsets:
            continue
        if bias:
            message = f"its lines are {bias} bytes late: the first is at byte {min(table.offsets)}"
            findings.add("line-bias", load, message)
        outside = [offset for offset in table.offsets if not 0 <= offset - bias <= load.size]
        if outside:
            message = (
                f"{len(outside)} of {len(table.offsets)} rows are outside the code at"
                f" {load.address:#x}, the first at {load.address + outside[0]:#x}"
            )
            findings.add("line-range", load, message)
        elif (last := table.offsets[-1] - bias) < load.size:
            findings.add("line-end", load, f"the last row is at byte {last} of {load.size}")


def _damage(record: DebugInfo, table: LineTable) -> str | None:
    if len(table.offsets) < record.row_count:
        return f"only {len(table.offsets)} of its {record.row_count} rows are whole"
    for file in dict.fromkeys(table.files):
        if "\0" in file or (not file.isprintable() and "\ufffd" in file):
            return f"a file name holds binary data: {file[:40]!a}"
    return None


def check_boundaries(arch: Architecture, table: LineTable, bias: int, findings: Findings) -> None:
    code = table.function.code
    offsets = {offset - bias for offset in table.offsets if 0 <= offset - bias < len(code)}
    if len(offsets) < _FEWEST_MISSES:
        return
    end = 0
    starts = set()
    for start, size, _, _ in disassemble(arch, code[: max(offsets) + LONGEST_INSTRUCTION], 0):
        starts.add(start)
        end = start + size
    judged = {offset for offset in offsets if offset < end}
    misses = len(judged - starts)
    if misses >= max(_FEWEST_MISSES, _LEAST_MISSED_SHARE * len(judged)):
        message = f"{misses} of {len(judged)} rows point into the middle of an instruction"
        findings.add("line-boundary", table.function.load, message)
