"""What each route or other label cost, and the slowest requests."""

from collections.abc import Mapping, Sequence

from truestack.analysis.routes import (
    SIZES,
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
from truestack.views.units import byte_size, duration
from truestack.views.wait_wording import request_filter

_NAME_WIDTH = 40
_IN_THE_SUMMARY = 3
_STILL_OPEN = "still open, and its pending awaits are missing"
_TIMES = "\N{MULTIPLICATION SIGN}"
_TITLES = {Metric.CPU: "CPU", Metric.BLOCKED: "blocked", Metric.AWAITED: "awaited"}


def print_costs(
    rows: Sequence[LabelCost], by: str, profile: Profile, screen: Screen, min_share: float
) -> None:
    totals = {metric: sum(row.times_ns[metric] for row in rows) for metric in TIMES}
    requests = sum(row.requests for row in rows)
    sizes = {metric: sum(row.sizes.get(metric, 0) for row in rows) for metric in SIZES}
    shown = [
        row
        for row in rows
        if any(row.times_ns[m] >= max(min_share * totals[m], 1) for m in TIMES)
        or any(size >= max(min_share * sizes[m], 1) for m, size in row.sizes.items())
        or row.open_requests
        or row.requests >= max(min_share * requests, 1)
    ] or rows
    columns = {
        "requests": [f"{row.requests:,}" if row.requests else "" for row in shown],
        "open": [f"{row.open_requests:,}" if row.open_requests else "" for row in shown],
        "mean": [_time(row.latency_ns / (row.requests or 1)) for row in shown],
        "slowest": [_time(row.slowest_ns or 0) for row in shown],
        **{_TITLES[m]: [_time(row.times_ns[m]) for row in shown] for m in TIMES},
        **{m.label: [_size(row.sizes.get(m, 0)) for row in shown] for m in SIZES},
        "unsure": [percent(row.unsure, 0) if row.unsure else "" for row in shown],
    }
    if screen.width and screen.width < 100:
        del columns["slowest"]
    titles, *numbers = _aligned(columns)
    names = [f"(no {by})" if row.value is None else row.value for row in shown]
    title, *names = map(printable, [f"By {by}", *names])
    width = min(max(map(width_of, [title, *names])), _NAME_WIDTH)
    screen.line(
        Span(titles, Style.DIM),
        Span(padded(title, width), Style.BOLD),
        Span("  most in", Style.DIM),
    )
    functions = main_functions(profile, by, shown)
    for row, cells, name in zip(shown, numbers, names, strict=True):
        function = functions.get(row.value)
        screen.line(
            f"{cells}{padded(name, width)}  ",
            Span(told_apart(function), OWNER_STYLES[function.owner]) if function else "",
        )
    if hidden := len(rows) - len(shown):
        print_threshold(counted(hidden, "row"), min_share, screen)


def print_requests(requests: Sequence[Request], screen: Screen) -> None:
    columns = {"length": [duration(request.span_ns) for request in requests]}
    columns |= {_TITLES[m]: [_time(request.times_ns[m]) for request in requests] for m in TIMES}
    columns["stalled"] = [_time(request.stalled_ns) for request in requests]
    titles, *numbers = _aligned(columns)
    screen.line(Span(titles, Style.DIM), Span("Slowest requests", Style.BOLD))
    filters = list(map(request_filter, requests))
    width = max(map(len, filters))
    for request, cells, options in zip(requests, numbers, filters, strict=True):
        screen.line(
            cells,
            Span(f"{options:{width}}  ", Style.DIM),
            request.route or "",
            Span(f"  {_STILL_OPEN}", Style.DIM) if request.is_open else "",
        )


def print_served(profile: Profile, whole: Profile, screen: Screen) -> None:
    """For the summary: the one request that is shown, or the routes that took longest."""
    if profile.requests["count"].sum() == 1 and (found := slowest_requests(profile, 1, whole)):
        (request,) = found
        times = [f"{_TITLES[metric]} {duration(ns)}" for metric, ns in request.times_ns.items()]
        length = f"{duration(request.span_ns)} at {request.time_ns / 1e9:.3f} s"
        parts = [request.route or f"(no {ROUTE})", length, *times]
        screen.items(label("Request"), parts + [_STILL_OPEN] * request.is_open)
        if request.stalled_ns:
            text = f"{duration(request.stalled_ns)} of it passed in stalls of its event loop"
            screen.paragraph(label(""), text, Style.YELLOW)
    elif len(profile.requests):
        rows = [row for row in label_costs(profile) if row.requests and row.value is not None]
        rows.sort(key=lambda row: -row.latency_ns)
        listed = [
            f"{row.value} {row.requests:,} {_TIMES} {duration(row.latency_ns / row.requests)}"
            for row in rows[:_IN_THE_SUMMARY]
        ]
        more = [f"{len(rows) - len(listed):,} more"] * (len(rows) > len(listed))
        screen.items(label("Routes"), listed + more)
        if rows:
            _print_slowest(
                max(rows, key=lambda row: row.latency_ns / row.requests), profile, screen
            )


def _print_slowest(row: LabelCost, profile: Profile, screen: Screen) -> None:
    metric = max(TIMES, key=row.times_ns.__getitem__)
    if function := main_functions(profile, ROUTE, [row]).get(row.value):
        each = f"{duration(row.times_ns[metric] / row.requests)} {_TITLES[metric]}"
        text = f"slowest: {row.value}, with {each} a request, most in {told_apart(function)}"
        screen.paragraph(label(""), text)


def _aligned(columns: Mapping[str, Sequence[str]]) -> list[str]:
    """The titles and then each row, without the columns that are empty."""
    kept = [[title, *cells] for title, cells in columns.items() if any(cells)]
    widths = [max(map(len, column)) for column in kept]
    return [
        "".join(f"{cell:>{width}}  " for cell, width in zip(row, widths, strict=True))
        for row in zip(*kept, strict=True)
    ]


def _size(size: int) -> str:
    return byte_size(size) if size else ""


def _time(nanoseconds: float) -> str:
    return duration(nanoseconds) if nanoseconds else ""
