"""truestack diff"""

import math
import sys
from pathlib import Path

import click

from truestack.analysis.diff import compare
from truestack.analysis.gate import apply_gate
from truestack.analysis.noise import DEFAULT_NOISE
from truestack.analysis.selection import Selection, SelectionError, select, why_empty
from truestack.cli.messages import say, warn
from truestack.cli.options import filter_options, internals_option, json_option
from truestack.cli.paths import FILE_TO_WRITE, PATH, refuse_to_overwrite
from truestack.errors import TruestackError
from truestack.formats.atomic import replacing
from truestack.model.profile import Profile
from truestack.pipeline.importing.load import load
from truestack.views.terminal.as_json import print_json
from truestack.views.terminal.diff_json import diff_document
from truestack.views.terminal.diff_text import gate_outcome, print_diff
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
@click.argument("after", type=PATH)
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
    default=f"{100 * DEFAULT_NOISE:g}",
    show_default=True,
    metavar="PERCENT",
    help="How much equal runs may differ, beyond sampling error.",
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
@internals_option
@filter_options
def command(
    before: Path,
    after: Path,
    limit: float | None,
    noise: float,
    shares: bool,
    everything: bool,
    output: Path | None,
    as_json: bool,
    internals: bool,
    selection: Selection,
) -> None:
    """Show what got slower or faster from BEFORE to AFTER, and which deopts came or went."""
    refuse_to_overwrite(output, [before, after])
    wholes = load([before]), load([after])
    old, new = _selected(before, wholes[0], selection), _selected(after, wholes[1], selection)
    difference = compare(old, new, noise=noise / 100, shares=shares, internals=internals)
    gate = None if limit is None else apply_gate(difference, limit)
    names = (str(before), str(after))
    if output is not None:
        from truestack.views.html.report import render_diff

        with replacing(output) as scratch:
            scratch.write_text(render_diff(old, new, difference, names=names), "utf-8")
    if as_json:
        print_json(diff_document(difference, names, gate), sys.stdout)
    else:
        print_diff(difference, names, Screen(sys.stdout), everything=everything)
    if gate is not None and gate.failed:
        raise TruestackError(gate_outcome(gate, difference))
    if gate is not None:
        say(gate_outcome(gate, difference))


def _selected(path: Path, whole: Profile, selection: Selection) -> Profile:
    try:
        profile = select(whole, selection)
    except SelectionError as error:
        raise SelectionError(f"{path}: {error}") from error
    if reason := why_empty(whole, profile):
        warn([f"{path}: {reason}"])
    return profile
