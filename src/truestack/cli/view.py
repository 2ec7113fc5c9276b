"""truestack view"""

from collections.abc import Sequence
from pathlib import Path

import click

from truestack.analysis.selection import Selection, select, why_empty
from truestack.cli.messages import warn
from truestack.cli.options import files_argument, filter_options
from truestack.cli.paths import FILE_TO_WRITE, refuse_to_overwrite
from truestack.fleet.loading import load_selected
from truestack.fleet.locations import is_place
from truestack.formats.atomic import replacing
from truestack.views.html import browser
from truestack.views.html.report import render, render_place


@click.command()
@files_argument
@click.option(
    "-o",
    "--output",
    type=FILE_TO_WRITE,
    help="The page to write, in place of FILE.html in the current folder.",
)
@click.option("--no-source", is_flag=True, help="Leave the program's source text out.")
@click.option("--no-open", is_flag=True, help="Only write the page.")
@filter_options
def command(
    files: Sequence[Path], output: Path | None, no_source: bool, no_open: bool, selection: Selection
) -> None:
    """Write a profile as one HTML page that works offline, print its path, and open it."""
    output = output or Path(f"{files[0].name}.html")
    refuse_to_overwrite(output, files)
    if len(files) == 1 and is_place(files[0]):
        from truestack.fleet.reading.for_page import read_for_page

        profile, whole, _ = read = read_for_page(files[0], selection)
        page = render_place(read, include_source=not no_source)
    else:
        whole, selection = load_selected(files, selection)
        profile = select(whole, selection)
        page = render(profile, whole=whole, include_source=not no_source)
    if reason := why_empty(whole, profile):
        warn([reason])
    with replacing(output) as scratch:
        scratch.write_text(page, "utf-8")
    if output.is_file():
        click.echo(output.absolute())
        if not no_open:
            browser.show(output)
