"""`truestack report`"""

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from truestack.analysis import trees
from truestack.analysis.deopts import deopt_sites
from truestack.analysis.folding import fold, fold_internals
from truestack.analysis.lines import function_lines
from truestack.analysis.lookup import find_functions
from truestack.analysis.selection import Selection, SelectionError, one_event, select
from truestack.analysis.source import Sources
from truestack.analysis.totals import function_totals
from truestack.cli.options import files_argument, filter_options, internals_option, json_option
from truestack.pipeline.importing.load import load
from truestack.views.terminal import as_json as documents
from truestack.views.terminal.lines import print_lines
from truestack.views.terminal.screen import Screen
from truestack.views.terminal.summary import print_summary
from truestack.views.terminal.trees import print_functions, print_threshold, print_tree
from truestack.views.terminal.wording import Scale, print_remarks

_MIN_PERCENT = 0.5


@click.command("report")
@files_argument
@click.option("--top-down", is_flag=True, help="The call tree, from the roots.")
@click.option("--bottom-up", is_flag=True, help="The hottest functions, each with its callers.")
@click.option("--functions", is_flag=True, help="Every function, with self and total time.")
@click.option(
    "--lines",
    "query",
    metavar="FUNCTION",
    help="Source with the time of each line. Give NAME, FILE:NAME or FILE:LINE.",
)
@click.option(
    "--min-percent",
    type=click.FloatRange(0, 100),
    metavar="PERCENT",
    help=f"Leave out smaller rows of a tree or list.  [default: {_MIN_PERCENT}]",
)
@click.option("--depth", type=click.IntRange(1), metavar="N", help="Show only N levels of a tree.")
@internals_option
@filter_options
@json_option
def command(
    files: Sequence[Path],
    top_down: bool,
    bottom_up: bool,
    functions: bool,
    query: str | None,
    min_percent: float | None,
    depth: int | None,
    internals: bool,
    selection: Selection,
    as_json: bool,
) -> None:
    """Show where the time went: a summary, or the view that an option asks for.

    FILE is a profile, or anything that `truestack import` takes.
    """
    views = top_down + bottom_up + functions + (query is not None)
    if views > 1:
        raise click.UsageError("choose one of --top-down, --bottom-up, --functions and --lines")
    whole = load(files)
    profile = select(whole, selection)
    if len(whole.samples) and not len(profile.samples) and not as_json:
        last = whole.samples["time_ns"][-1] / 1e9
        raise SelectionError(
            f"no sample passes these filters; the profile has samples from 0 to {last:.2f} s"
        )
    if not views and not as_json:
        print_summary(profile, sys.stdout, whole=whole, internals=internals)
        return

    shown = one_event(profile)
    flat = shown if internals else fold_internals(shown)
    screen, scale = Screen(sys.stdout), Scale.of(shown)
    if min_percent is None:
        # The whole bottom-up tree is quadratic in the depth of stacks.
        min_percent = 0 if as_json and not bottom_up else _MIN_PERCENT
    min_share = min_percent / 100
    document = documents.report_document(profile, function_totals(flat)) if as_json else {}

    if query is not None:
        function, *others = find_functions(flat, query)
        found = function_lines(flat, function, Sources(shown).of(function), deopt_sites(shown))
        if as_json:
            document |= documents.lines_document(found, others, scale.timed)
        else:
            print_lines(found, others, scale, screen)
    elif top_down or bottom_up:
        rows = (trees.top_down if top_down else trees.bottom_up)(
            shown if internals else fold(shown),
            min_share=min_share,
            max_depth=depth,
            merge_recursion=not as_json,
        )
        if as_json:
            document["tree"] = documents.tree_rows(rows, scale.timed)
        else:
            print_tree(rows, scale, screen, bottom_up=bottom_up)
            if min_share * scale.whole.samples > 1:
                print_threshold("calls", min_share, screen)
    elif not as_json:
        print_functions(function_totals(flat), scale, screen, min_share)

    if as_json:
        documents.print_json(document, sys.stdout)
    else:
        print_remarks(profile, screen)
