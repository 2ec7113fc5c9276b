"""What each route or other label cost, and the slowest requests."""

from collections.abc import Sequence

from truestack.analysis.routes import (
    TIMES,
    LabelCost,
    Request,
    label_costs,
    main_functions,
    slowest_requests,
)
from truestack.formats.text import counted, printable
from truestack.model.metrics import ROUTE, Metric
from truestack.model.profile import Profile
from truestack.views.finding_wording import told_apart
from truestack.views.terminal.call_trees import print_threshold
from truestack.views.terminal.screen import Screen, Span, Style, padded, width_of
from truestack.views.terminal.wording import OWNER_STYLES, label, percent
from truestack.views.units import duration
from truestack.views.wait_wording import request_filter

_NAME_WIDTH = 40
_IN_THE_SUMMARY = 3
_TIMES = "\N{MULTIPLICATION SIGN}"
_TITLES = {Metric.CPU: "CPU", Metric.BLOCKED: "blocked", Metric.AWAITED: "awaited"}


def print_costs(
    rows: Sequence[LabelCost], by: str, profile: Profile, screen: Screen, min_share: float
) -> None:
    totals = {metric: sum(row.times_ns[metric] for row in rows) for metric in TIMES}
    requests = sum(row.requests for row in rows)
    shown = [
        row
        for row in rows
        if any(row.times_ns[m] >= min_share * totals[m] > 0 for m in TIMES)
        or row.requests >= min_share * requests > 0
        or not min_share
    ]
    columns = {
        "requests": [f"{row.requests:,}" if row.requests else "" for row in shown],
        "mean": [_time(row.latency_ns / (row.requests or 1)) for row in shown],
        "slowest": [_time(row.slowest_ns or 0) for row in shown],
        **{_TITLES[m]: [_time(row.times_ns[m]) for row in shown] for m in TIMES},
        "unsure": [percent(row.unsure, 0) if row.unsure else "" for row in shown],
    }
    if screen.width and screen.width < 100:
        del columns["slowest"]
    columns = {title: cells for title, cells in columns.items() if any(cells)}
    names = [f"(no {by})" if row.value is None else row.value for row in shown]
    title, *names = map(printable, [f"By {by}", *names])
    width = min(max(map(width_of, [title, *names])), _NAME_WIDTH)
    screen.line(
        Span("".join(f"{each:>8} " for each in columns) + " ", Style.DIM),
        Span(padded(title, width), Style.BOLD),
        Span("  most in", Style.DIM),
    )
    functions = main_functions(profile, by, shown)
    for index, (row, name) in enumerate(zip(shown, names, strict=True)):
        function = functions.get(row.value)
        screen.line(
            *(
                Span(f"{cells[index]:>8} ", Style.YELLOW if key == "unsure" else Style.PLAIN)
                for key, cells in columns.items()
            ),
            f" {padded(name, width)}  ",
            Span(told_apart(function), OWNER_STYLES[function.owner]) if function else "",
        )
    if hidden := len(rows) - len(shown):
        print_threshold(counted(hidden, "row"), min_share, screen)


def print_requests(requests: Sequence[Request], screen: Screen) -> None:
    titles = "".join(f"{title:>8} " for title in ("length", *_TITLES.values()))
    screen.line(Span(f"{titles} ", Style.DIM), Span("Slowest requests", Style.BOLD))
    filters = list(map(request_filter, requests))
    width = max(map(len, filters))
    for request, options in zip(requests, filters, strict=True):
        cells = "".join(f"{_time(ns):>8} " for ns in (request.span_ns, *request.times_ns.values()))
        screen.line(cells, Span(f" {options:{width}}  ", Style.DIM), request.route or "")


def print_served(profile: Profile, whole: Profile, screen: Screen) -> None:
    """For the summary: the one request that is shown, or the routes that took longest."""
    if profile.requests["count"].sum() == 1 and (found := slowest_requests(profile, 1, whole)):
        (request,) = found
        times = [f"{_TITLES[metric]} {duration(ns)}" for metric, ns in request.times_ns.items()]
        length = f"{duration(request.span_ns)} at {request.time_ns / 1e9:.3f} s"
        screen.items(label("Request"), [request.route or f"(no {ROUTE})", length, *times])
    elif len(profile.requests):
        rows = [row for row in label_costs(profile) if row.requests and row.value is not None]
        rows.sort(key=lambda row: -row.latency_ns)
        listed = [
            f"{row.value} {row.requests:,} {_TIMES} {duration(row.latency_ns / row.requests)}"
            for row in rows[:_IN_THE_SUMMARY]
        ]
        more = [f"{len(rows) - len(listed):,} more"] * (len(rows) > len(listed))
        screen.items(label("Routes"), listed + more)


def _time(nanoseconds: float) -> str:
    return duration(nanoseconds) if nanoseconds else ""
