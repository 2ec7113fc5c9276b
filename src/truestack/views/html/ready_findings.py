"""A finding that the page shows as it is given, since stacks alone do not yield it."""

from typing import Any

from truestack.analysis.findings import Finding
from truestack.analysis.wait_findings import NO_FUNCTION
from truestack.model.metrics import Metric
from truestack.model.profile import Profile
from truestack.views.finding_wording import message
from truestack.views.html.numbering import Tables

NO_STALL = -1


def describe_finding(
    finding: Finding,
    profile: Profile,
    tables: Tables,
    evidence: Metric | None,
    stall: int = NO_STALL,
) -> dict[str, Any]:
    return {
        "code": finding.code,
        "message": message(finding, profile),
        "at": None if finding.function == NO_FUNCTION else tables.place(finding.at),
        "metric": None if evidence is None else evidence.label,
        "stall": stall,
    }
