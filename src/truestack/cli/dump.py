"""truestack dump"""

import sys
from pathlib import Path

import click

from truestack.cli.paths import PATH_OR_DASH
from truestack.errors import TruestackError
from truestack.tools.dump_file import DumpFile
from truestack.tools.listing import listing


@click.command()
@click.argument("jitdump", type=PATH_OR_DASH)
@click.option("--function", metavar="TEXT", help="Only functions whose name contains TEXT.")
@click.option("--no-code", is_flag=True, help="Only the records, without disassembly.")
def command(jitdump: Path, function: str | None, no_code: bool) -> None:
    """Print a jitdump's records, with unwinding rules and lines beside the disassembly.

    The positions file beside it adds inlined frames, tiers, deopts and frees.
    """
    dump = DumpFile(jitdump)
    if function is not None and not any(function in each.load.name for each in dump.functions):
        raise TruestackError(f"no function in {jitdump} has {function!r} in its name")
    for line in listing(dump, name_part=function, with_code=not no_code):
        print(line)
    sys.stdout.flush()
