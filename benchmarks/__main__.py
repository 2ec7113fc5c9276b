"""python -m benchmarks"""

import os
import platform
import subprocess

import click

from benchmarks.process import installed
from benchmarks.sections import imports, longer, paths, peers, scaling, startup, versions
from benchmarks.sections.settings import Settings
from tests.support import machine

SECTIONS = {
    "peers": peers.run,
    "longer": longer.run,
    "paths": paths.run,
    "versions": versions.run,
    "imports": imports.run,
    "startup": startup.run,
    "scaling": scaling.run,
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
@click.option("--repeats", type=click.IntRange(1), help="Rounds of paired runs.  [default: 3]")
@click.option("--quick", is_flag=True, help="Short single runs on one version of Node.")
def main(
    sections: tuple[str, ...], majors: tuple[int, ...], repeats: int | None, quick: bool
) -> None:
    """Measure truestack beside its peers, and print Markdown tables. The default is all sections.

    A cell such as `1.10 (1.05..1.21)` is a median and its range. Use an idle machine.
    """
    nodes = {major: path for major in majors if (path := installed(machine.node, major))}
    if not nodes:
        raise click.ClickException("no Node found: put one on PATH, or set TRUESTACK_TOOLS")
    if quick:
        nodes = dict([nodes.popitem()])
    settings = Settings(nodes, [*nodes.values()][-1], repeats or (1 if quick else 3), quick)
    version = subprocess.check_output([settings.node, "--version"], text=True).strip()
    click.echo(
        f"{platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, "
        f"Python {platform.python_version()}, Node {version} unless a table says otherwise"
    )
    for section in sections or SECTIONS:
        SECTIONS[section](settings)


if __name__ == "__main__":
    main()
