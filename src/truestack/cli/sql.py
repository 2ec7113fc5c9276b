"""truestack sql"""

import sys

import click

from truestack.analysis.selection import Selection
from truestack.cli.messages import warn
from truestack.cli.options import json_option, window_options
from truestack.views.terminal.query_results import print_rows, print_rows_as_json


@click.command()
@click.argument("place", metavar="FOLDER")
@click.argument("query")
@window_options
@json_option
def command(place: str, query: str, selection: Selection, as_json: bool) -> None:
    """Run SQL over the windows that `truestack watch` wrote to a folder or to s3://.

    The views are windows, gaps, samples, hours, stacks, stalls, stretches, requests, memory,
    collections, deopts and compilations. 'DESCRIBE samples' lists a view's columns.
    """
    from truestack.fleet.reading.description import skipped
    from truestack.fleet.reading.profiles import open_fleet
    from truestack.fleet.sql.answers import run_query

    with open_fleet(place, selection) as fleet:
        for key, _ in fleet.choice.other_labels if fleet.choice.origins else ():
            raise click.UsageError(
                f"no window has the label {key!r}; a sample's own are in the column labels"
            )
        answer = run_query(fleet.choice, query)
        warn(skipped(fleet.choice))
        (print_rows_as_json if as_json else print_rows)(*answer, sys.stdout)
