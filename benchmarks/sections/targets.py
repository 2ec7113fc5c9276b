"""Every cost that has a limit, within a budget of time. benchmarks/paired.py has the method."""

import time
from pathlib import Path

import click

from benchmarks import paired
from benchmarks.process import measure, scratch
from benchmarks.profilers import Truestack
from benchmarks.sections.settings import Settings
from benchmarks.tables import NOT_MEASURED, print_table
from benchmarks.targets import hard_programs, real_programs, short_commands
from benchmarks.targets.trial import OTHER, OURS, Figure, Target, Trial

# With each one's share of the time. What one leaves goes to the rest, so the hungriest is last.
TARGETS: dict[str, tuple[Target, int]] = {
    "empty": (short_commands.empty_program, 2),
    "import": (short_commands.perf_import, 4),
    "hot": (hard_programs.hot_functions, 5),
    "churn": (hard_programs.churn, 5),
    "attach": (hard_programs.attach, 4),
    "script": (hard_programs.large_script, 3),
    "workers": (hard_programs.workers, 6),
    "cpu": (real_programs.recorder_cpu, 15),
    "slowdown": (real_programs.slowdown, 56),
}

_NOTE = f"""\
Brackets hold 95% confidence intervals, which take three rounds. A round runs each alternative once,
in random order. A limit is met, or missed, only if the whole interval says so. The slowdown's
rounds go on until the interval beyond the logging is within {paired.WANTED_MARGIN} either way, or
the time is up. If the control's interval leaves out 1, distrust that program's figures."""


def run(settings: Settings) -> None:
    deadline = time.monotonic() + (0 if settings.quick else 60 * settings.minutes)
    waiting = {name: each for name, each in TARGETS.items() if name in settings.targets}
    figures: list[Figure] = []
    with scratch() as caches:
        tools = _warm_tools(settings, caches)
        for name, (target, share) in list(waiting.items()):
            seconds = (deadline - time.monotonic()) * share / sum(s for _, s in waiting.values())
            del waiting[name]
            for figure in target(Trial(settings.node, tools, seconds, settings.quick)):
                click.echo(" | ".join(_cells(figure, OTHER in tools)), err=True)
                figures.append(figure)
    header = ["Figure", "Rounds", "truestack", "Limit", "Verdict"]
    header += ["The other", "truestack over the other"] if OTHER in tools else []
    print_table("Targets", header, [_cells(each, OTHER in tools) for each in figures], _NOTE)


def _warm_tools(settings: Settings, caches: Path) -> dict[str, Truestack]:
    """Two truestacks that shared a cache would each discard the other's entries."""
    tools = {OURS: Truestack(cache=caches / OURS)}
    if settings.against:
        tools[OTHER] = Truestack(executable=(settings.against,), cache=caches / OTHER)
    for tool in tools.values():
        measure(tool.command(settings.node, ["-e", "0"], caches), caches)
    return tools


def _cells(figure: Figure, has_other: bool) -> list[str]:
    ours = figure.estimates[OURS]
    cells = [figure.name, str(ours.rounds), ours.text(figure.digits)]
    cells += ["", ""] if figure.limit is None else [str(figure.limit), ours.verdict(figure.limit)]
    if has_other:
        other = figure.estimates.get(OTHER)
        cells.append(other.text(figure.digits) if other else NOT_MEASURED)
        cells.append(figure.ratio.text() if figure.ratio else NOT_MEASURED)
    return cells
