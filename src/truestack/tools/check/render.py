"""The result of a check, for people and for programs."""

import dataclasses
from collections import Counter
from collections.abc import Iterator
from typing import Any

from truestack.formats.positions_file import CodeFreed, CodePositions, DeoptEvent
from truestack.formats.text import counted, printable
from truestack.tools.check.catalog import KINDS, SEVERITIES
from truestack.tools.check.code_checks import Coverage
from truestack.tools.check.dump_findings import Finding
from truestack.tools.check.run import Result
from truestack.tools.positions_beside import PositionsFile

_SHOWN_EXAMPLES = {"error": 3, "warning": 2, "note": 1}


def as_json(result: Result) -> dict[str, Any]:
    return {
        "loads": result.loads,
        "findings": [
            {
                "code": finding.code,
                "severity": finding.severity,
                **finding.examples[0]._asdict(),
                "perf": KINDS[finding.code].perf,
                "reader": KINDS[finding.code].reader,
                "fix": KINDS[finding.code].fix,
                "count": finding.count,
                "examples": [example._asdict() for example in finding.examples],
            }
            for finding in result.findings
        ],
        "coverage": dataclasses.asdict(result.coverage),
        "positions": _positions(result.positions) if result.positions else None,
    }


def as_text(result: Result) -> Iterator[str]:
    for finding in result.findings:
        yield from map(printable, _finding_lines(finding))
        yield ""
    counts = Counter(finding.severity for finding in result.findings)
    verdict = ", ".join(counted(counts[severity], severity) for severity in SEVERITIES)
    yield f"{counted(result.loads, 'load')}: {verdict}"
    if result.coverage.functions:
        yield _coverage_line(result.coverage)
    if result.positions:
        read = _positions(result.positions)
        yield printable(
            f"Read {result.positions.path.name}: {counted(read['code'], 'code record')},"
            f" {counted(read['deopts'], 'deopt')}, {counted(read['frees'], 'free')}."
        )


def _positions(positions: PositionsFile) -> dict[str, Any]:
    counts = Counter(type(record) for _, record in positions.records)
    return {
        "file": str(positions.path),
        "code": counts[CodePositions],
        "deopts": counts[DeoptEvent],
        "frees": counts[CodeFreed],
    }


def _finding_lines(finding: Finding) -> Iterator[str]:
    noun = "function" if finding.examples[0].function is not None else "place"
    extent = f" ({counted(finding.count, noun)})" if finding.count > 1 else ""
    yield f"{finding.severity}: {finding.code}{extent}"
    shown = finding.examples[: _SHOWN_EXAMPLES[finding.severity]]
    for function, _, message in shown:
        yield f"  {message}" if function is None else f"  {function}: {message}"
    if finding.count > len(shown):
        yield f"  and {finding.count - len(shown):,} more"
    # A note that is a harmless form of a fault has none of the fault's consequences.
    if finding.severity != "note" or KINDS[finding.code].severity != "error":
        yield f"  In {KINDS[finding.code].reader}: {KINDS[finding.code].perf}"
        yield f"  Fix: {KINDS[finding.code].fix}"


def _coverage_line(coverage: Coverage) -> str:
    share = coverage.compared_bytes / max(coverage.bytes, 1)
    line = (
        f"Followed {coverage.followed_functions:,} of {counted(coverage.functions, 'function')}"
        f" with CFI, and compared it at {counted(coverage.compared_instructions, 'instruction')}:"
        f" {share:.0%} of their bytes."
    )
    return line + (" To follow them all, pass --code all." if coverage.sampled else "")
