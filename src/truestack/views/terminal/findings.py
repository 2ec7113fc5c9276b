"""Findings as text: those that lead the summary, and the list of them all."""

from collections.abc import Sequence

from truestack.analysis.findings import Finding, stack_findings
from truestack.analysis.wait_findings import NO_FUNCTION
from truestack.model.profile import Profile
from truestack.views.finding_wording import message
from truestack.views.terminal.screen import Screen, Span, Style
from truestack.views.terminal.wording import place_of

_IN_THE_SUMMARY = 2
_INDENT = " " * 4


def print_code_lead(shown: Profile, whole: Profile, screen: Screen) -> None:
    """The summary has its table for the hottest code, and a line of its own for deopts."""
    found = [each for each in stack_findings(shown, whole) if each.code != "hottest"]
    # A fault at one place is mended sooner than a heavier one that has none.
    found.sort(key=lambda finding: finding.at.line is None)
    for finding in found[:_IN_THE_SUMMARY]:
        screen.paragraph("", message(finding, shown), Style.YELLOW)
    if found[_IN_THE_SUMMARY:]:
        screen.paragraph("", "report --findings lists more.", Style.DIM)


def print_findings(found: Sequence[Finding], profile: Profile, screen: Screen) -> None:
    if not found:
        screen.line("No findings.")
    for rank, finding in enumerate(found, 1):
        if rank > 1:
            screen.line()
        place = "" if finding.function == NO_FUNCTION else place_of(finding.at, screen, room=60)
        title = f"{rank}.".ljust(len(_INDENT)) + finding.code
        screen.line(Span(title, Style.BOLD), Span(f"  {place}", Style.DIM))
        screen.paragraph(_INDENT, message(finding, profile))
