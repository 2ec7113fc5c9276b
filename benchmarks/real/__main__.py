"""python -m benchmarks.real"""

from itertools import product

import click

from benchmarks.process import installed, scratch
from benchmarks.profilers import MODES, profiler_for
from benchmarks.real import scoring
from benchmarks.real.judge import Verdict
from benchmarks.real.mismatches import print_mismatches
from benchmarks.tables import print_table
from benchmarks.workloads import WORKLOADS, available_workloads
from tests.support import machine


@click.command(context_settings={"show_default": True})
@click.option("--node", "majors", type=int, multiple=True, default=machine.NODE_MAJORS)
@click.option("--program", "programs", type=click.Choice(list(WORKLOADS)), multiple=True)
@click.option(
    "--mode", "modes", type=click.Choice(MODES), multiple=True, default=scoring.USUAL_MODES
)
@click.option("--sampler", type=click.Choice(["perf", "ptrace"]), default="perf")
@click.option("--stops", type=click.IntRange(1), default=scoring.USUAL_STOPS, help="In each run.")
@click.option("--seed", default=1, help="Chooses the times between stops.")
@click.option(
    "--show",
    type=int,
    is_flag=False,
    flag_value=4,
    default=0,
    metavar="[N]",
    help="Print the commonest mismatches of each verdict, and keep the profiles.",
)
@click.option(
    "--verdict",
    "verdicts",
    type=click.Choice([str(each) for each in Verdict if each is not Verdict.EXACT]),
    multiple=True,
    help="Show only these.",
)
def main(
    majors: tuple[int, ...],
    programs: tuple[str, ...],
    modes: tuple[str, ...],
    sampler: str,
    stops: int,
    seed: int,
    show: int,
    verdicts: tuple[str, ...],
) -> None:
    """Score profilers against V8's own stacks in real programs, with a row for each run.

    The first three options can be repeated. In a mismatch, `!` is another function, `~` a wrong
    line, and `?` a line that is missing or marked.
    """
    nodes = {major: path for major in majors if (path := installed(machine.node, major))}
    shown = [*map(Verdict, verdicts)] or [each for each in Verdict if each is not Verdict.EXACT]
    rows = []
    for major, program, mode in product(nodes, programs or available_workloads(), modes):
        profiler = profiler_for(mode, sampler)
        with scratch(keep=show > 0) as folder:
            result = scoring.score(profiler, nodes[major], program, folder, stops, seed)
        rows.append([major, program, mode, *scoring.score_cells(result)])
        if show:
            click.echo(f"\n# Node {major}, {program}, {mode}: {folder / profiler.output}")
            print_mismatches(result, shown, show)
    header = ["Node", "Program", "Mode", *scoring.SCORE_HEADER]
    print_table("Real programs", header, rows, scoring.NOTE)


if __name__ == "__main__":
    main()
