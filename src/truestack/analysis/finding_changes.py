"""Which findings a change has brought, and which it has cured."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from truestack.analysis.findings import Finding
from truestack.model.source_versions import unversioned

# Every run has the first. The second is the machine's, and no change's.
_NO_FAULTS = ("hottest", "starved")


class FindingChanges(NamedTuple):
    new: list[Finding]
    # As the later run has them.
    kept: list[Finding]
    gone: list[Finding]


def finding_changes(before: Sequence[Finding], after: Sequence[Finding]) -> FindingChanges:
    """Lines move, and two checkouts are in different folders, so neither tells findings apart."""
    old, new = ([each for each in run if each.code not in _NO_FAULTS] for run in (before, after))
    earlier, later = set(map(_key, old)), set(map(_key, new))
    return FindingChanges(
        [each for each in new if _key(each) not in earlier],
        [each for each in new if _key(each) in earlier],
        [each for each in old if _key(each) not in later],
    )


def _key(finding: Finding) -> tuple[str, str, str]:
    function = finding.function
    return finding.code, function.name, os.path.basename(unversioned(function.file or ""))
