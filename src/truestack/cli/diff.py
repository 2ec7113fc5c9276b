"""truestack diff"""

import math
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from truestack.analysis.gate import apply_gate
from truestack.analysis.noise import DEFAULT_NOISE
from truestack.analysis.selection import Selection
from truestack.analysis.spread import ENOUGH_HOSTS
from truestack.analysis.window_changes import NOISE_AMONG_HOSTS
from truestack.cli.diff_sides import Narrowing, compare_sides, parse_narrowing, sides_of
from truestack.cli.messages import say
from truestack.cli.options import filter_options, internals_option, json_option, markdown_option
from truestack.cli.paths import FILE_TO_WRITE, PATH, refuse_to_overwrite
from truestack.errors import TruestackError
from truestack.formats.atomic import replacing
from truestack.views.markdown.diff import diff_markdown
from truestack.views.markdown.text import print_markdown
from truestack.views.terminal.as_json import print_json
from truestack.views.terminal.diff_json import diff_document
from truestack.views.terminal.diff_text import gate_outcome, print_diff
from truestack.views.terminal.json_limit import limited
from truestack.views.terminal.screen import Screen


def _percent(text: str) -> float:
    try:
        value = float(text.removesuffix("%"))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise ValueError(f"{text!r} is no percentage such as 5 or 2.5%")
    return value


@click.command()
@click.argument("before", type=PATH)
@click.argument("after", type=PATH, required=False)
@click.option(
    "--before",
    "earlier",
    type=parse_narrowing,
    multiple=True,
    metavar="KEY=VALUE|FROM..TO",
    help="Only this on the earlier side: version=1.4, host=web1 or '2h ago..1h ago'.",
)
@click.option(
    "--after",
    "later",
    type=parse_narrowing,
    multiple=True,
    metavar="KEY=VALUE|FROM..TO",
    help="Only this on the later side.",
)
@click.option(
    "--fail-above",
    "limit",
    type=_percent,
    metavar="PERCENT",
    help="Exit with 1 if the run, or one function, is clearly slower by more than this share of"
    " BEFORE's whole time, or bytes.",
)
@click.option(
    "--noise",
    type=_percent,
    metavar="PERCENT",
    help=f"How much equal runs may differ, beyond their error.  [default: {100 * DEFAULT_NOISE:g},"
    f" or {100 * NOISE_AMONG_HOSTS:g} among the windows of {ENOUGH_HOSTS} hosts or more]",
)
@click.option("--shares", is_flag=True, help="Compare shares of time, for runs of unequal length.")
@click.option("--all", "everything", is_flag=True, help="List every function and changed deopt.")
@click.option(
    "-o",
    "--output",
    type=FILE_TO_WRITE,
    metavar="HTML",
    help="Also write a differential flame graph.",
)
@json_option
@markdown_option
@click.option(
    "--limit",
    "most_rows",
    type=click.IntRange(1),
    metavar="N",
    help="Keep N rows of each list in JSON or Markdown.",
)
@internals_option
@filter_options
def command(
    before: Path,
    after: Path | None,
    earlier: Sequence[Narrowing],
    later: Sequence[Narrowing],
    limit: float | None,
    noise: float | None,
    shares: bool,
    everything: bool,
    output: Path | None,
    as_json: bool,
    markdown: bool,
    most_rows: int | None,
    internals: bool,
    selection: Selection,
) -> None:
    """Show what got slower or faster from BEFORE to AFTER, and which deopts came or went.

    Each is a profile, or a place that watch wrote. Of one alone, --before and --after choose
    the sides: two versions, hosts or times.
    """
    if markdown and (as_json or everything):
        raise click.UsageError("--markdown goes with neither --json nor --all; see --limit")
    if most_rows and not (as_json or markdown):
        raise click.UsageError("--limit cuts --json or --markdown")
    sides = sides_of((before, after), (earlier, later), selection)
    refuse_to_overwrite(output, [side.path for side in sides])
    (old, new), difference = compare_sides(
        sides, noise=None if noise is None else noise / 100, shares=shares, internals=internals
    )
    gate = None if limit is None else apply_gate(difference, limit)
    names = sides[0].name, sides[1].name
    if output is not None:
        from truestack.views.html.report import render_diff

        with replacing(output) as scratch:
            scratch.write_text(render_diff(old, new, difference, names=names), "utf-8")
    if as_json:
        print_json(limited(diff_document(difference, names, gate), most_rows), sys.stdout)
    elif markdown:
        print_markdown(diff_markdown((old, new), difference, names, gate, most_rows), sys.stdout)
    else:
        print_diff(difference, names, Screen(sys.stdout), everything=everything)
    if gate is not None and gate.failed:
        raise TruestackError(gate_outcome(gate, difference))
    if gate is not None:
        say(gate_outcome(gate, difference))
