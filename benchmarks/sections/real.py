"""Stacks of real programs against V8's own, with all programs in one row."""

from itertools import product

import click

from benchmarks.process import scratch
from benchmarks.profilers import profiler_for
from benchmarks.real import scoring
from benchmarks.real.judge import Score
from benchmarks.sections.settings import Settings
from benchmarks.tables import print_table
from benchmarks.workloads import available_workloads


def run(settings: Settings) -> None:
    rows = []
    programs = available_workloads()
    stops = 100 if settings.quick else scoring.USUAL_STOPS
    for (major, node), mode in product(settings.nodes.items(), scoring.USUAL_MODES):
        total = Score()
        for program in programs:
            with scratch() as folder:
                result = scoring.score(profiler_for(mode), node, program, folder, stops)
            cells = [major, mode, program, *scoring.score_cells(result)]
            click.echo(" | ".join(map(str, cells)), err=True)
            total.cases += result.cases
        rows.append([major, mode, *scoring.score_cells(total)])
    print_table("Real programs", ["Node", "Mode", *scoring.SCORE_HEADER], rows, scoring.NOTE)
