"""truestack export"""

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from truestack.analysis.selection import Selection, select, why_empty
from truestack.cli.messages import say, warn
from truestack.cli.options import files_argument, filter_options, internals_option
from truestack.cli.paths import PATH, refuse_to_overwrite
from truestack.fleet.loading import load_selected
from truestack.formats.atomic import replacing
from truestack.views.exports.catalog import FORMATS, writer
from truestack.views.exports.preparation import prepare, remarks

_FORMAT_LIST = "\b\nFormats:\n" + "\n".join(
    f"  {name:<12}{form.description}" for name, form in FORMATS.items()
)


@click.command(epilog=_FORMAT_LIST)
@files_argument
@click.option(
    "-f",
    "--format",
    "name",
    required=True,
    type=click.Choice(list(FORMATS)),
    metavar="FORMAT",
    help="One of those below.",
)
@click.option(
    "-o",
    "--output",
    type=PATH,
    default="-",
    help="The file to write, in place of standard output.",
)
@click.option("--no-source", is_flag=True, help="Leave the program's source text out.")
@internals_option
@filter_options
def command(
    files: Sequence[Path],
    name: str,
    output: Path,
    no_source: bool,
    internals: bool,
    selection: Selection,
) -> None:
    """Write a profile in another tool's format."""
    to_stdout = output == Path("-")
    if to_stdout and FORMATS[name].binary and sys.stdout.isatty():
        raise click.UsageError(f"{name} is binary: give -o FILE, or redirect the output")
    refuse_to_overwrite(output, files)
    whole, selection = load_selected(files, selection)
    profile = select(whole, selection)
    warn(profile.run.warnings)
    if reason := why_empty(whole, profile):
        warn([reason])
    for remark in remarks(profile, name):
        say(remark)
    profile = prepare(profile, name, internals=internals, source=not no_source)
    if to_stdout:
        writer(name, whole)(profile, sys.stdout.buffer)
        sys.stdout.buffer.flush()
        return
    with replacing(output) as scratch, scratch.open("wb") as out:
        writer(name, whole)(profile, out)
