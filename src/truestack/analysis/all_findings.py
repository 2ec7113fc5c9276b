"""Every finding of a profile, in the order in which views list them."""

from truestack.analysis.findings import Finding, findings
from truestack.analysis.memory_findings import memory_findings
from truestack.analysis.selection import one_event
from truestack.analysis.wait_findings import wait_findings
from truestack.model.metrics import Metric
from truestack.model.profile import Profile

_EVIDENCE = {
    "sync-call": Metric.BLOCKED,
    "serial-awaits": Metric.AWAITED,
    "leak": Metric.RETAINED,
    "garbage": Metric.ALLOCATED,
}


def all_findings(profile: Profile, whole: Profile | None = None) -> list[Finding]:
    """For a profile that is not folded. `whole` is the profile before filters."""
    whole = whole or profile
    of_stacks = findings(one_event(profile), whole)
    return of_stacks + wait_findings(profile, whole) + memory_findings(profile, whole)


def evidence_metric(finding: Finding) -> Metric | None:
    """For a finding about waiting or memory, the metric whose stacks show it, if one does."""
    running = finding.arguments.get("running_ns", 0)
    mostly_runs = isinstance(running, int | float) and 2 * running > finding.weight
    return (
        Metric.CPU if finding.code == "sync-call" and mostly_runs else _EVIDENCE.get(finding.code)
    )
