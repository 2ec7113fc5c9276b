"""python -m benchmarks.truth"""

from collections import Counter
from itertools import product
from pathlib import Path

import click

from benchmarks.process import installed
from benchmarks.profilers import PROFILERS
from benchmarks.samples import Role, Sample
from benchmarks.tables import percent, print_table
from benchmarks.truth.generator import ROOT, generate
from benchmarks.truth.judge import Score
from benchmarks.truth.scoring import MODES, SCORE_HEADER, score, score_cells
from tests.support import machine


@click.command(context_settings={"show_default": True})
@click.option("--seed", "seeds", type=int, multiple=True, default=(1, 2, 3))
@click.option("--node", "majors", type=int, multiple=True, default=machine.NODE_MAJORS)
@click.option("--mode", "modes", type=click.Choice([*MODES, "all"]), multiple=True)
@click.option("--tool", "tools", type=click.Choice([*PROFILERS, "all"]), multiple=True)
@click.option("--seconds", default=2.0, help="The CPU time that each program uses.")
@click.option(
    "--show-false",
    type=int,
    is_flag=False,
    flag_value=8,
    default=0,
    metavar="[N]",
    help="Print the commonest false paths with all their frames.",
)
@click.option(
    "--write",
    type=click.Path(file_okay=False, path_type=Path),
    help="Only write the programs, into this folder.",
)
def main(
    seeds: tuple[int, ...],
    majors: tuple[int, ...],
    modes: tuple[str, ...],
    tools: tuple[str, ...],
    seconds: float,
    show_false: int,
    write: Path | None,
) -> None:
    """Score profilers on programs whose call graphs are known. Options can be repeated.

    Without --mode and --tool, truestack runs in its default mode.
    """
    if write:
        for seed in seeds:
            click.echo(f"node {generate(seed, write / f'seed{seed}').entry} {seconds * 1000:.0f}")
        return
    modes = tuple(MODES) if "all" in modes else modes or ("default",)
    tools = tuple(PROFILERS) if "all" in tools else tools or ("truestack",)
    nodes = {major: path for major in majors if (path := installed(machine.node, major))}
    rows = []
    for major, mode, tool in product(nodes, modes, [t for t in tools if PROFILERS[t].available()]):
        if MODES[mode].is_ours_alone and tool != "truestack":
            continue
        result = score(PROFILERS[tool], nodes[major], MODES[mode], seeds, seconds)
        rows.append([major, mode, tool, *score_cells(result)])
        if show_false:
            click.echo(f"\n# Node {major}, {mode}, {tool}: {percent(result.true, result.samples)}")
            _print_faults(result, show_false)
    print_table("True paths", ["Node", "Mode", "Tool", *SCORE_HEADER], rows)


def _print_faults(result: Score, limit: int) -> None:
    """Groups faults by their cause and innermost frame, and shows each group's commonest stack."""
    groups: dict[tuple[str, str], Counter[Sample]] = {}
    for (fault, sample), count in result.faults.items():
        leaf = sample.frames[-1]
        key = fault, "" if leaf.role is Role.SCRIPT else leaf.name
        groups.setdefault(key, Counter())[sample] += count
    ranked = sorted(groups.items(), key=lambda group: -group[1].total())
    for (fault, _), stacks in ranked[:limit]:
        click.echo(f"\n{stacks.total()} of {result.samples} samples: {fault}")
        frames = stacks.most_common(1)[0][0].frames
        start = next((index for index, frame in enumerate(frames) if frame.name == ROOT), 0)
        for frame in frames[start:]:
            line = f":{frame.line}" if frame.line else ""
            click.echo(f"    {frame.name[:100]}{line}  {frame.detail}".rstrip())


if __name__ == "__main__":
    main()
