"""truestack doctor"""

import sys

import click

from truestack.errors import TruestackError
from truestack.tools.doctor import machine, runtimes
from truestack.tools.doctor.finding import Finding, Verdict
from truestack.views.terminal.screen import Screen, Span, Style

_STYLES = {
    Verdict.OK: Style.GREEN,
    Verdict.LIMITED: Style.YELLOW,
    Verdict.FAILED: Style.RED,
    Verdict.ABSENT: Style.DIM,
}


@click.command()
def command() -> None:
    """Try each way of sampling and each runtime on the PATH, and say how to fix what fails.

    Exits with 1 when nothing can be recorded here.
    """
    screen = Screen(sys.stdout)
    working = []
    for finding in machine.findings():
        _show(screen, finding)
        if finding.subject in machine.SAMPLERS.values() and finding.verdict == Verdict.OK:
            working.append(finding.subject)
    if not working:
        raise TruestackError("nothing can be recorded here until perf_event or ptrace is allowed")
    for finding in runtimes.findings():
        _show(screen, finding)
    screen.line()
    screen.line(f"truestack record will sample with {working[0]}.")


def _show(screen: Screen, finding: Finding) -> None:
    lead = Span(f"{finding.verdict:8} {finding.subject:15} ", _STYLES[finding.verdict])
    screen.paragraph(lead, finding.detail)
