"""Attached to a program whose code keeps dying, on each version of Node."""

from benchmarks.churn import scoring
from benchmarks.process import scratch
from benchmarks.profilers import profiler_for
from benchmarks.sections.settings import Settings
from benchmarks.tables import print_table


def run(settings: Settings) -> None:
    rows = []
    generations = 200 if settings.quick else scoring.USUAL_GENERATIONS
    for major, node in settings.nodes.items():
        with scratch() as folder:
            result = scoring.score(profiler_for("attached"), node, folder, generations)
        rows.append([major, *scoring.score_cells(result)])
    print_table("Churn, attached", ["Node", *scoring.SCORE_HEADER], rows)
