"""truestack deopts"""

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click

from truestack.analysis.deopts import deopt_sites
from truestack.analysis.selection import Selection, one_event, select
from truestack.cli.options import files_argument, filter_options, json_option
from truestack.fleet.loading import load_selected
from truestack.model.metrics import Metric
from truestack.views.terminal.as_json import deopts_document, print_json
from truestack.views.terminal.deopts import print_deopts
from truestack.views.terminal.screen import Screen

_SITES_ON_A_TERMINAL = 10


@click.command()
@files_argument
@click.option(
    "--all",
    "everything",
    is_flag=True,
    help="Every site, with normal tier-ups and the runtime's own code.",
)
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(1),
    metavar="N",
    help=f"Only the N costliest sites.  [default: {_SITES_ON_A_TERMINAL} on a terminal]",
)
@filter_options
@json_option
def command(
    files: Sequence[Path], everything: bool, limit: int | None, selection: Selection, as_json: bool
) -> None:
    """List the places where optimized code was thrown away, costliest first.

    FILE is a profile, or anything that `truestack import` takes. The cost of a site is the time
    that its function then spent in slower tiers, and in being compiled again.
    """
    if selection.metric not in (None, Metric.CPU):
        raise click.UsageError("deopts cost CPU time, so --metric can only be cpu")
    whole, selection = load_selected(files, selection)
    whole = whole.showing(Metric.CPU)
    # Names choose sites, not samples: a function's compilation is on stacks that do not name it.
    profile = one_event(select(whole, replace(selection, focus=(), exclude=())))
    profile = replace(profile, deopts=select(whole, selection).deopts)
    named = select(whole, Selection(focus=selection.focus, exclude=selection.exclude)).deopts
    sites = deopt_sites(profile, replace(whole, deopts=named))
    shown = [site for site in sites if everything or site.notable]
    hidden = [site for site in sites if not everything and not site.notable]
    if as_json:
        print_json(deopts_document(whole, shown[:limit], hidden), sys.stdout)
    else:
        if limit is None and not everything and sys.stdout.isatty():
            limit = _SITES_ON_A_TERMINAL
        dropped = len(whole.deopts) - len(profile.deopts)
        print_deopts(profile, shown, hidden, Screen(sys.stdout), limit=limit, filtered_out=dropped)
