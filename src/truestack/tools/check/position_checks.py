"""Checks of the positions file, by itself and against its dump."""

from collections import defaultdict
from functools import partial

from truestack.formats.jitdump import Load, Move
from truestack.formats.positions_file import CodeFreed, CodePositions, DeoptEvent
from truestack.model.positions import NOT_INLINED
from truestack.tools.check.dump_findings import Findings
from truestack.tools.dump_file import DumpFile
from truestack.tools.positions_beside import PositionsFile

# A JIT may read its clock for an event just before it writes the load. Another clock is far off.
_CLOCK_SLACK_NS = 10**9
_A_YEAR_NS = 365 * 86400 * 10**9


def check_positions(dump: DumpFile, positions: PositionsFile, findings: Findings) -> None:
    name = positions.path.name
    if positions.fault:
        findings.add("positions-unusable", None, f"{name}: {positions.fault}")
    for line, cause in positions.damage:
        if line == positions.cut_line:
            findings.add("positions-truncated", None, f"{name} ends inside line {line}")
        else:
            findings.add("positions-damaged", None, f"line {line} of {name}: {cause}")
    loads = {function.load.code_index: function.load for function in dump.functions}
    addresses = defaultdict(set, {index: {load.address} for index, load in loads.items()})
    for move in dump.records:
        if isinstance(move, Move):
            addresses[move.code_index].add(move.new_address)
    described: set[int] = set()
    for line, record in positions.records:
        index, load = record.code_index, loads.get(record.code_index)
        add = partial(_add, findings, load, f"line {line} of {name}")
        if isinstance(record, CodePositions):
            # A line comes before its load, so a killed JIT may leave the last one without it.
            if load is None and line != positions.records[-1][0]:
                add("positions-index", f"no load has the code index {index}")
            if index in described:
                add("positions-index", f"the code index {index} is described again")
            described.add(index)
            for code, message in _table_faults(record, load):
                add(code, message)
            continue
        # The events of code that a child has inherited have no load in its dump.
        if load and not -_CLOCK_SLACK_NS < record.time - load.time < _A_YEAR_NS:
            add("positions-time", f"its time is {record.time}, and that of the load {load.time}")
        if isinstance(record, CodeFreed) and load and record.address not in addresses[index]:
            add("free-address", f"it is freed at {record.address:#x}, where it never was")
        if isinstance(record, DeoptEvent) and record.stack:
            outermost = record.stack[-1].function
            if outermost and outermost != record.function:
                message = f"the stack ends in {outermost.name}, not in {record.function.name}"
                add("deopt-stack", message)


def _add(findings: Findings, load: Load | None, place: str, code: str, message: str) -> None:
    findings.add(code, load, f"{place}: {message}")


def _table_faults(record: CodePositions, load: Load | None) -> list[tuple[str, str]]:
    table, faults = record.table, []
    outside = [at for at in table.code_offsets if load and not 0 <= at <= load.size]
    if load and outside:
        message = f"a position is at byte {outside[0]} of {load.size}"
        faults.append(("positions-range", message))
    sound = {NOT_INLINED}
    for _, inlining in table.positions:
        followed = set()
        while inlining not in sound:
            if inlining in followed or not 0 <= inlining < len(table.inlinings):
                outcome = "leads back to itself" if inlining in followed else "names no row"
                return [*faults, ("inlining-id", f"the inlining id {inlining} {outcome}")]
            followed.add(inlining)
            inlining = table.inlinings[inlining].call.inlining_id
        sound |= followed
    return faults
