"""Runs every check on one dump."""

from typing import NamedTuple

from truestack.tools.check.code_checks import Coverage, check_code, check_frame_pointers, spread
from truestack.tools.check.dump_findings import Finding, Findings
from truestack.tools.check.line_checks import check_boundaries, check_lines
from truestack.tools.check.position_checks import check_positions
from truestack.tools.check.records import check_file
from truestack.tools.check.unwinding import check_unwinding
from truestack.tools.dump_file import DumpFile
from truestack.tools.line_bias import line_bias, line_tables
from truestack.tools.positions_beside import PositionsFile

# Bytes of code to follow by default: several seconds' work, and more than V8 optimizes for tsc.
CODE_BUDGET = 2 << 20


class Result(NamedTuple):
    loads: int
    findings: list[Finding]
    coverage: Coverage
    positions: PositionsFile | None = None

    @property
    def has_errors(self) -> bool:
        return any(finding.severity == "error" for finding in self.findings)


def check(dump: DumpFile, code_budget: int | None = CODE_BUDGET) -> Result:
    findings, coverage = Findings(), Coverage()
    if dump.header is None:
        size = sum(damage.length for damage in dump.damage)
        findings.add("empty-dump", 0, f"the file has {size} bytes, and its header alone needs 40")
        return Result(0, findings.worst_first(), coverage)
    check_file(dump, dump.header, findings)
    check_unwinding(dump, findings)
    tables = line_tables(dump.functions)
    bias = line_bias(tables)
    check_lines(dump, tables, bias, findings)
    if dump.positions:
        check_positions(dump, dump.positions, findings)
    if arch := dump.architecture:
        coverage = check_code(arch, dump.functions, code_budget, findings)
        check_frame_pointers(arch, dump.functions, findings)
        for table in spread(tables, [table.function.load.size for table in tables], code_budget):
            check_boundaries(arch, table, bias, findings)
    return Result(len(dump.functions), findings.worst_first(), coverage, dump.positions)
