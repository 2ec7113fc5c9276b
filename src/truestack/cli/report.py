"""truestack report"""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click

from truestack.analysis import trees
from truestack.analysis.all_findings import all_findings
from truestack.analysis.amounts import is_timed, unit_of
from truestack.analysis.breakdown import BY_PACKAGE, BY_PROCESS, BY_THREAD, groups, is_label
from truestack.analysis.deopts import deopt_sites
from truestack.analysis.doubts import unsure_shares
from truestack.analysis.folding import fold, fold_internals
from truestack.analysis.lines import FunctionLines, function_lines
from truestack.analysis.loads import load_tree
from truestack.analysis.lookup import find_functions, matching_functions
from truestack.analysis.packages import package_costs
from truestack.analysis.routes import TIMES, LabelCost, label_costs, slowest_requests
from truestack.analysis.selection import Selection, SelectionError, one_event, select, why_empty
from truestack.analysis.source import Sources
from truestack.analysis.spans import WAITS
from truestack.analysis.stalls import stalls
from truestack.analysis.totals import function_totals
from truestack.cli.options import (
    Number,
    files_argument,
    filter_options,
    internals_option,
    json_option,
    markdown_option,
)
from truestack.fleet.loading import load_selected
from truestack.model.frames import Function
from truestack.model.metrics import Metric
from truestack.model.profile import Profile
from truestack.views.finding_wording import finding_document
from truestack.views.markdown.report import report_markdown
from truestack.views.markdown.text import print_markdown
from truestack.views.terminal import as_json as documents
from truestack.views.terminal.call_trees import print_functions, print_threshold, print_tree
from truestack.views.terminal.findings import print_findings
from truestack.views.terminal.groups import print_groups
from truestack.views.terminal.json_limit import limited
from truestack.views.terminal.line_listing import print_lines
from truestack.views.terminal.memory_json import memory_document
from truestack.views.terminal.packages import print_packages
from truestack.views.terminal.packages_json import by_package_document, packages_document
from truestack.views.terminal.routes import print_costs, print_requests
from truestack.views.terminal.screen import Screen
from truestack.views.terminal.summary import print_summary
from truestack.views.terminal.waiting import print_stalls, print_states
from truestack.views.terminal.waiting_json import cost_document, request_document, waiting_document
from truestack.views.terminal.wording import Scale, print_remarks, print_scope, why_no_samples

_MIN_PERCENT = 0.5
_ROWS_SHOWN = 20
_REQUESTS_SHOWN = 5


class _View(NamedTuple):
    """At most one of the first seven is set."""

    top_down: bool
    bottom_up: bool
    functions: bool
    query: str | None
    by: str | None
    stalls: bool
    findings: bool
    limit: int | None
    min_percent: float | None
    depth: int | None
    internals: bool

    def flat(self, profile: Profile) -> Profile:
        return profile if self.internals else fold_internals(profile)

    def min_share(self, default_percent: float = _MIN_PERCENT) -> float:
        return (default_percent if self.min_percent is None else self.min_percent) / 100

    def tree(self, profile: Profile, min_share: float, *, as_text: bool) -> list[trees.TreeRow]:
        return (trees.top_down if self.top_down else trees.bottom_up)(
            profile if self.internals else fold(profile),
            min_share=min_share,
            max_depth=self.depth,
            merge_recursion=as_text,
        )

    def costs(self, profile: Profile) -> list[LabelCost]:
        """The rows of `--by LABEL`, where there is more to them than the metric that is shown."""
        if self.by is None or not is_label(profile, self.by) or profile.metric not in TIMES:
            return []
        if len(profile.samples) and not is_timed(profile):
            return []
        rows = label_costs(profile, self.by)
        others = [metric for metric in TIMES if metric is not profile.metric]
        has_more = any(row.requests or any(row.times_ns[m] for m in others) for row in rows)
        return rows if has_more or any(any(row.sizes.values()) for row in rows) else []

    def shows_packages(self, profile: Profile) -> bool:
        return self.by == BY_PACKAGE and not is_label(profile, BY_PACKAGE)

    def shows_wall_time(self, profile: Profile) -> bool:
        is_by_thread = self.by == BY_THREAD and not is_label(profile, BY_THREAD)
        return is_by_thread and len(profile.stretches) > 0

    def lines(
        self, profile: Profile, whole: Profile, query: str
    ) -> tuple[FunctionLines, list[Function]]:
        flat = self.flat(profile)
        try:
            function, *others = find_functions(flat, query)
        except SelectionError:
            for wider, cause in (
                (profile, "is internal to its runtime; --internals shows it"),
                (whole, "is in none of the samples that are shown; change the filters"),
            ):
                if found := matching_functions(wider, query):
                    raise SelectionError(f"{found[0].label!r} {cause}") from None
            raise
        source = Sources(profile).of(function)
        sites = deopt_sites(profile.showing(Metric.CPU), whole)
        return function_lines(flat, function, source, sites), others


@click.command()
@files_argument
@click.option("--top-down", is_flag=True, help="The call tree, from the roots.")
@click.option("--bottom-up", is_flag=True, help="The hottest functions, each with its callers.")
@click.option("--functions", is_flag=True, help="Every function, with self and total time.")
@click.option(
    "--lines",
    "query",
    metavar="FUNCTION",
    help="Source with the time of each line. FUNCTION is as for --focus.",
)
@click.option(
    "--by",
    metavar="package|process|thread|LABEL",
    help="A row for each package, process or thread, or each value of a label, such as route.",
)
@click.option("--stalls", is_flag=True, help="The turns of event loops that took 50 ms or more.")
@click.option("--findings", is_flag=True, help="Every finding, with its line, cost and cure.")
@click.option(
    "--limit",
    type=click.IntRange(1),
    metavar="N",
    help=f"List N stalls or threads' states ({_ROWS_SHOWN}), or N slowest requests"
    f" ({_REQUESTS_SHOWN}). In JSON or Markdown, keep N rows of each list.",
)
@click.option(
    "--min-percent",
    type=Number(0, 100),
    metavar="PERCENT",
    help=f"Leave out smaller rows of a tree or list.  [default: {_MIN_PERCENT}]",
)
@click.option("--depth", type=click.IntRange(1), metavar="N", help="Show only N levels of a tree.")
@internals_option
@filter_options
@json_option
@markdown_option
def command(
    files: Sequence[Path], selection: Selection, as_json: bool, markdown: bool, **options: Any
) -> None:
    """Show where the time went: a summary, or the view that an option asks for.

    FILE is a profile, a place that `truestack watch` wrote to, or anything
    that `truestack import` takes.
    """
    view = _View(**options)
    chosen = view.top_down + view.bottom_up + view.functions + view.stalls + view.findings
    chosen += (view.query is not None) + (view.by is not None)
    if chosen > 1:
        raise click.UsageError(
            "choose one of --top-down, --bottom-up, --functions, --lines, --by, --stalls"
            " and --findings"
        )
    if markdown and (chosen or as_json):
        raise click.UsageError("--markdown is a view of its own, and goes only with filters")
    is_by_task = view.by in (BY_PROCESS, BY_THREAD)
    apart = None if is_by_task else [view.by] if view.by else []
    whole, selection = load_selected(files, selection, apart=apart)
    profile = select(whole, selection)
    screen = Screen(sys.stdout)
    is_overview = view.findings or not chosen
    # A thread's states tell of a time in which it has no samples.
    has_states = view.shows_wall_time(profile) or (is_overview and len(profile.stretches) > 0)
    if as_json:
        documents.print_json(limited(_document(profile, whole, view), view.limit), sys.stdout)
    elif view.stalls:
        print_stalls(stalls(profile, whole), profile, screen, view.limit or _ROWS_SHOWN)
        print_remarks(profile, screen)
    elif view.by is not None and selection.metric is None and (costs := view.costs(profile)):
        print_costs(costs, view.by, profile, screen, view.min_share())
        if requests := slowest_requests(profile, view.limit or _REQUESTS_SHOWN, whole):
            screen.line()
            print_requests(requests, screen)
        print_remarks(profile, screen)
    elif not has_states and (reason := why_empty(whole, profile)):
        raise SelectionError(reason)
    elif markdown:
        text = report_markdown(profile, whole, internals=view.internals, limit=view.limit)
        print_markdown(text, sys.stdout)
    elif view.findings:
        print_findings(all_findings(profile, whole)[: view.limit], one_event(profile), screen)
        print_remarks(profile, screen)
    elif chosen:
        _print_view(one_event(profile), whole, view, screen)
    else:
        print_summary(profile, sys.stdout, whole=whole, internals=view.internals)


def _document(profile: Profile, whole: Profile, view: _View) -> documents.Document:
    shown = one_event(profile)
    flat = view.flat(shown)
    document = documents.report_document(profile, function_totals(flat), unsure_shares(flat))
    document["findings"] = [finding_document(each, shown) for each in all_findings(profile, whole)]
    document |= waiting_document(profile, whole) | memory_document(profile)
    document |= packages_document(shown)
    if view.query is not None:
        document |= documents.lines_document(*view.lines(shown, whole, view.query), unit_of(shown))
    elif view.shows_packages(shown):
        document |= by_package_document(shown, flat)
    elif view.by is not None:
        document["groups"] = documents.group_rows(groups(flat, view.by), unit_of(shown))
        if is_label(profile, view.by):
            requests = slowest_requests(profile, view.limit or _REQUESTS_SHOWN, whole)
            document["costs"] = list(map(cost_document, label_costs(profile, view.by)))
            document["requests"] = [request_document(each, profile) for each in requests]
    elif view.top_down or view.bottom_up:
        # The whole bottom-up tree is quadratic in the depth of stacks.
        min_share = view.min_share(0 if view.top_down else _MIN_PERCENT)
        rows = view.tree(shown, min_share, as_text=False)
        document["tree"] = documents.tree_rows(rows, unit_of(shown))
    return document


def _print_view(shown: Profile, whole: Profile, view: _View, screen: Screen) -> None:
    scale, min_share = Scale.of(shown), view.min_share()
    if print_scope(shown, whole, screen):
        screen.line()
    if view.query is not None:
        print_lines(*view.lines(shown, whole, view.query), shown, screen)
    elif not scale.whole.samples:
        screen.paragraph("", why_no_samples(shown, whole))
    elif view.shows_packages(shown):
        print_packages(package_costs(shown), load_tree(shown), scale, screen, min_share)
    elif view.by is not None:
        print_groups(groups(view.flat(shown), view.by), view.by, scale, screen, min_share)
    elif view.functions:
        flat = view.flat(shown)
        print_functions(function_totals(flat), unsure_shares(flat), scale, screen, min_share)
    else:
        rows = view.tree(shown, min_share, as_text=True)
        print_tree(rows, scale, screen, bottom_up=view.bottom_up, abridge=not view.internals)
        if min_share > _least_share(shown, scale):
            print_threshold("calls", min_share, screen)
    if view.shows_wall_time(shown):
        screen.line()
        print_states(shown, whole, screen, view.limit or _ROWS_SHOWN)
    print_remarks(shown, screen)


def _least_share(shown: Profile, scale: Scale) -> float:
    """That any call can have. Samples weigh about the same, and waits do not."""
    if shown.metric in WAITS:
        return float(shown.samples["value"].min() / (scale.whole.weight or 1))
    return 1 / scale.whole.samples
