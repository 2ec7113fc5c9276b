"""python -m benchmarks"""

import os
import platform
import subprocess

import click

from benchmarks.process import installed
from benchmarks.sections import (
    allocations,
    attach,
    churn,
    deep,
    imports,
    large_files,
    longer,
    paths,
    peers,
    real,
    scaling,
    service,
    slowdown,
    stalls,
    startup,
    targets,
    versions,
)
from benchmarks.sections.settings import Settings
from tests.support import machine

SECTIONS = {
    "targets": targets.run,
    "peers": peers.run,
    "longer": longer.run,
    "slowdown": slowdown.run,
    "attach": attach.run,
    "real": real.run,
    "paths": paths.run,
    "churn": churn.run,
    "deep": deep.run,
    "stalls": stalls.run,
    "versions": versions.run,
    "imports": imports.run,
    "large-files": large_files.run,
    "startup": startup.run,
    "scaling": scaling.run,
    "waits": service.run_waits,
    "async": service.run_async,
    "allocations": allocations.run,
}


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(list(SECTIONS)))
@click.option(
    "--node",
    "majors",
    type=int,
    multiple=True,
    default=machine.NODE_MAJORS,
    help="A major version; can be repeated. The peers run on the last that is installed.",
)
@click.option("--repeats", type=click.IntRange(1), help="Rounds of paired runs.  [default: 5]")
@click.option("--quick", is_flag=True, help="Short single runs on one version of Node.")
@click.option(
    "--row",
    "rows",
    type=click.Choice(list(targets.TARGETS)),
    multiple=True,
    default=list(targets.TARGETS),
    help="Only this row of `targets`; can be repeated.",
)
@click.option(
    "--minutes",
    type=click.FloatRange(0),
    default=14,
    show_default=True,
    help="The time for `targets`. Each row gets one round, however little it is.",
)
@click.option(
    "--against",
    type=click.Path(exists=True, dir_okay=False, executable=True, resolve_path=True),
    help="Another truestack, which `targets` runs in the same rounds.",
)
@click.option(
    "--work",
    type=click.IntRange(1),
    default=1,
    show_default=True,
    help="Gives the programs of `slowdown` this many times their work.",
)
def main(
    sections: tuple[str, ...],
    majors: tuple[int, ...],
    repeats: int | None,
    quick: bool,
    rows: tuple[str, ...],
    minutes: float,
    against: str | None,
    work: int,
) -> None:
    """Measure truestack beside its peers, and print Markdown tables. The default is all sections.

    A cell such as `1.10 (1.05..1.21)` is a median and its range, and `1.10 [1.08, 1.12]` an
    estimate and its 95% confidence interval. Use an idle machine.
    """
    # An installed package has its bytecode. Without it, every start would compile the source.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    nodes = {major: path for major in majors if (path := installed(machine.node, major))}
    if not nodes:
        raise click.ClickException("no Node found: put one on PATH, or set TRUESTACK_TOOLS")
    if quick:
        nodes = dict([nodes.popitem()])
    repeats = repeats or (1 if quick else 5)
    settings = Settings(nodes, [*nodes.values()][-1], repeats, quick, rows, minutes, against, work)
    version = subprocess.check_output([settings.node, "--version"], text=True).strip()
    click.echo(
        f"{platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, "
        f"Python {platform.python_version()}, Node {version} unless a table says otherwise"
    )
    for section in sections or SECTIONS:
        SECTIONS[section](settings)


if __name__ == "__main__":
    main()
