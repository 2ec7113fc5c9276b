"""The deopts that only one of two runs has."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from truestack.analysis.deopts import DeoptSite
from truestack.analysis.matching.keys import grouped
from truestack.model.frames import Function


class DeoptChanges(NamedTuple):
    """Both lists are costliest first."""

    new: list[DeoptSite]
    vanished: list[DeoptSite]


def deopt_changes(
    before: Sequence[DeoptSite], after: Sequence[DeoptSite], later: Mapping[Function, Function]
) -> DeoptChanges:
    """A deopt is the same if the same function's check failed for the same reason.

    Which caller it was inlined into varies from run to run, and plays no part.
    """

    old = grouped(before, lambda site: _cause(site, later.get(site.check.function)))
    new = grouped(after, lambda site: _cause(site, site.check.function))
    added = {id(site) for key, sites in new.items() for site in _surplus(sites, old.get(key, []))}
    gone = {id(site) for key, sites in old.items() for site in _surplus(sites, new.get(key, []))}
    return DeoptChanges(
        [site for site in after if id(site) in added], [site for site in before if id(site) in gone]
    )


def _cause(site: DeoptSite, function: Function | None) -> tuple[Function | None, str, str]:
    return function, site.kind, site.reason


def _surplus(sites: Sequence[DeoptSite], others: Sequence[DeoptSite]) -> list[DeoptSite]:
    """The sites at checks that `others` cannot account for, even by an edit of the function."""
    lines, other_lines = ({_line(site) for site in each} for each in (sites, others))
    unmatched = sorted(lines - other_lines)[len(other_lines - lines) :]
    return [site for site in sites if _line(site) in unmatched]


def _line(site: DeoptSite) -> int:
    """Counted from the start of the function, which edits above it do not change."""
    check = site.check
    return check.line - check.function.line if check.line and check.function.line else 0
