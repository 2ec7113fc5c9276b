"""python -m benchmarks.churn"""

from itertools import product

import click

from benchmarks.churn import scoring
from benchmarks.process import installed, scratch
from benchmarks.profilers import OUR_MODES, profiler_for
from benchmarks.tables import print_table
from tests.support import machine

_MOST_SHOWN = 20


@click.command(context_settings={"show_default": True})
@click.option("--node", "majors", type=int, multiple=True, default=machine.NODE_MAJORS)
@click.option("--mode", "modes", type=click.Choice(OUR_MODES), multiple=True, default=["attached"])
@click.option("--sampler", type=click.Choice(["perf", "ptrace"]), default="perf")
@click.option("--generations", type=click.IntRange(1), default=scoring.USUAL_GENERATIONS)
@click.option("--show", is_flag=True, help="Print the first wrong frames, and keep the profiles.")
def main(
    majors: tuple[int, ...], modes: tuple[str, ...], sampler: str, generations: int, show: bool
) -> None:
    """Score frames of code that keeps dying, with a full collection every 100 ms."""
    nodes = {major: path for major in majors if (path := installed(machine.node, major))}
    rows = []
    for major, mode in product(nodes, modes):
        profiler = profiler_for(mode, sampler)
        with scratch(keep=show) as folder:
            result = scoring.score(profiler, nodes[major], folder, generations)
        rows.append([major, mode, *scoring.score_cells(result)])
        if show:
            click.echo(f"\n# Node {major}, {mode}: {folder / profiler.output}")
            for generation, frame in result.wrong[:_MOST_SHOWN]:
                click.echo(f"in {generation}: {frame.name} {frame.file}  {frame.detail}")
    print_table("Churn", ["Node", "Mode", *scoring.SCORE_HEADER], rows)


if __name__ == "__main__":
    main()
