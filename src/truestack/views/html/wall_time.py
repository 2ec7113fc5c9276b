"""Threads' states, stalls, routes and the findings about waiting, as the page's data."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from truestack.analysis.all_findings import evidence_metric
from truestack.analysis.amounts import is_timed
from truestack.analysis.findings import Finding
from truestack.analysis.routes import SIZES, TIMES, slowest_requests
from truestack.analysis.stalls import Stall, stalls
from truestack.analysis.thread_states import main_thread
from truestack.analysis.wait_findings import wait_findings
from truestack.model.metrics import ROUTE, UNSURE, Metric
from truestack.model.profile import Profile
from truestack.model.wall_time import STATES
from truestack.views.html.numbering import Numbering, Tables
from truestack.views.html.ready_findings import NO_STALL, describe_finding
from truestack.views.wait_wording import stall_range_us, stall_remarks


def describe_wall_time(
    profile: Profile, whole: Profile, series: Sequence[Profile], tables: Tables
) -> dict[str, Any]:
    column, stretches = tables.payload.column, profile.stretches
    explained = stalls(profile, whole)
    return {
        "states": STATES,
        "stretches": {
            "timeSteps": column(np.diff(stretches["time_ns"] // 1000, prepend=0)),
            "span": column(np.rint(stretches["span_ns"] / 1000)),
            "thread": column(stretches["thread"]),
            "amounts": [column(np.rint(stretches[f"{state}_ns"] / 1000)) for state in STATES],
        },
        "mainThread": main_thread(profile),
        "stalls": [_stall(each, tables) for each in explained],
        "waitFindings": [
            _finding(each, profile, explained, tables) for each in wait_findings(profile, whole)
        ],
        **_routes(profile, whole, series, tables),
    }


def _stall(stall: Stall, tables: Tables) -> dict[str, Any]:
    return {
        "thread": stall.thread,
        "time": stall.time_ns / 1000,
        "length": stall.span_ns,
        "range": stall_range_us(stall),
        "metric": stall.metric.label,
        "at": tables.place(stall.stack[0]) if stall.stack else None,
        "unsure": stall.unsure,
        "remarks": stall_remarks(stall),
    }


def _finding(
    finding: Finding, profile: Profile, explained: Sequence[Stall], tables: Tables
) -> dict[str, Any]:
    longest = finding.arguments.get("start_ns"), finding.arguments.get("longest_ns")
    its_stalls = (i for i, each in enumerate(explained) if (each.time_ns, each.span_ns) == longest)
    evidence = evidence_metric(finding)
    return describe_finding(finding, profile, tables, evidence, next(its_stalls, NO_STALL))


def _routes(
    profile: Profile, whole: Profile, series: Sequence[Profile], tables: Tables
) -> dict[str, Any]:
    column, rows = tables.payload.column, profile.requests
    sets = list(map(dict, profile.label_sets))
    routes: Numbering[str | None] = Numbering([None])
    of_set = [routes(labels.get(ROUTE)) for labels in sets]
    metrics = [each.metric for each in series]
    shown = [m for m in TIMES if m in metrics and is_timed(series[metrics.index(m)])]
    opened = {each.id: each for each in slowest_requests(profile, None, whole)}
    requests = [opened.get(id_) for id_ in rows["id"].tolist()]
    return {
        "routes": [route or "" for route in routes.values()],
        "labelSets": {"route": column(of_set), "unsure": column([UNSURE in s for s in sets])},
        "routeSeries": list(map(metrics.index, shown)),
        "routeSizes": [metrics.index(metric) for metric in SIZES if metric in metrics],
        "metricNames": [metric.label for metric in Metric],
        "requests": {
            "time": column(rows["time_ns"] // 1000),
            "length": column(rows["span_ns"]),
            **{name: column(rows[name]) for name in ("thread", "labels", "id", "count")},
            "metric": column([each.metric if each else 0 for each in requests]),
            "times": [
                column([each.times_ns[m] if each else 0 for each in requests]) for m in shown
            ],
        },
    }
