"""Collects findings, one group for each kind."""

from dataclasses import dataclass, field
from typing import NamedTuple

from truestack.formats.jitdump import Load
from truestack.tools.check.catalog import KINDS, SEVERITIES, Severity

MOST_EXAMPLES = 100


class Example(NamedTuple):
    function: str | None
    # Of the record or the damage, in the file.
    offset: int | None
    message: str


@dataclass
class Finding:
    code: str
    severity: Severity
    count: int = 0
    examples: list[Example] = field(default_factory=list)


class Findings:
    def __init__(self) -> None:
        self._groups: dict[tuple[str, Severity], Finding] = {}

    def add(
        self,
        code: str,
        place: Load | int | None,
        message: str,
        severity: Severity | None = None,
    ) -> None:
        """`place` is a function's load or an offset in the file."""
        key = (code, severity or KINDS[code].severity)
        finding = self._groups.get(key) or self._groups.setdefault(key, Finding(*key))
        finding.count += 1
        if len(finding.examples) < MOST_EXAMPLES:
            function, offset = (
                (place.name, place.offset) if isinstance(place, Load) else (None, place)
            )
            finding.examples.append(Example(function, offset, message))

    def worst_first(self) -> list[Finding]:
        codes = list(KINDS)
        return sorted(
            self._groups.values(),
            key=lambda finding: (SEVERITIES.index(finding.severity), codes.index(finding.code)),
        )
