"""truestack stacks"""

import json
import sys

import click

from truestack.pipeline.stacks import stacks_now


# The shared options are not used: their module loads what reads profiles.
@click.command()
@click.argument("pid", type=click.IntRange(1))
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every frame.")
@click.option(
    "--internals", is_flag=True, help="Show the runtime's internal frames, and how threads start."
)
def command(pid: int, as_json: bool, internals: bool) -> None:
    """Show what every thread of a process and of its descendants is doing now.

    The process needs no flags, gets no signal, and runs on.
    """
    stacks = stacks_now(pid)
    if as_json:
        from truestack.views.stacks_json import stacks_document

        print(json.dumps(stacks_document(stacks), indent=2 if sys.stdout.isatty() else None))
    else:
        from truestack.views.terminal.screen import Screen
        from truestack.views.terminal.thread_stacks import print_stacks

        print_stacks(stacks, Screen(sys.stdout), internals=internals)
