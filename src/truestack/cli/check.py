"""truestack check"""

import gc
import json
import sys
from pathlib import Path

import click

from truestack.cli.main import fail
from truestack.cli.paths import PATH_OR_DASH
from truestack.errors import FormatError
from truestack.tools.check import render
from truestack.tools.check.run import CODE_BUDGET, check
from truestack.tools.dump_file import DumpFile

_BUDGETS = {"auto": CODE_BUDGET, "all": None, "none": 0}
_UNREADABLE = 2


@click.command()
@click.argument("jitdump", type=PATH_OR_DASH)
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
@click.option(
    "--code",
    type=click.Choice(list(_BUDGETS)),
    default="auto",
    show_default=True,
    help=f"How much machine code to follow. auto takes an even sample of {CODE_BUDGET >> 20} MiB"
    " from a larger dump.",
)
def command(jitdump: Path, as_json: bool, code: str) -> None:
    """Find the faults in a jitdump and its positions file: what each leads to, and the fix.

    Exits with 1 if there is an error among them, and with 2 if the file cannot be read.
    """
    gc.disable()  # A large dump is millions of objects, with no cycle among them.
    try:
        dump = DumpFile(jitdump)
    except FormatError as error:
        fail(str(error), _UNREADABLE)
    except OSError as error:
        fail(f"cannot read {jitdump}: {error.strerror}", _UNREADABLE)
    result = check(dump, _BUDGETS[code])
    if as_json:
        click.echo(json.dumps(render.as_json(result), indent=2))
    else:
        click.echo("\n".join(render.as_text(result)))
    sys.exit(int(result.has_errors))
