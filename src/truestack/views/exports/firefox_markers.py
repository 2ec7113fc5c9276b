"""Deopts, stalls, requests and collections as the Firefox Profiler's markers."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from truestack.analysis.routes import Request, slowest_requests
from truestack.analysis.stalls import Stall, stalls
from truestack.model.frames import Frame
from truestack.model.memory import Collection
from truestack.model.profile import Deopt, Profile
from truestack.views.exports.firefox_tables import CATEGORIES, SharedTables, table
from truestack.views.wait_wording import stall_remarks

_INSTANT, _INTERVAL = 0, 1


class Marker(NamedTuple):
    name: str
    start_ns: int
    # None for an instant.
    span_ns: int | None
    category: str
    data: dict[str, object]


def _schema(name: str, labels: tuple[str, str, str], fields: dict[str, str]) -> dict[str, object]:
    """The labels are for the chart, the tooltip and the table, with `{key}` for a field."""
    chart, tooltip, row = (each.replace("{", "{marker.data.") for each in labels)
    # Requests are too many for the strip above a track.
    overview = [] if name == "Request" else ["timeline-overview"]
    return {
        "name": name,
        "display": ["marker-chart", "marker-table", *overview],
        "chartLabel": chart,
        "tooltipLabel": tooltip,
        "tableLabel": row,
        "fields": [
            {"key": key, "label": "CPU" if key == "cpu" else key.title(), "format": form}
            for key, form in fields.items()
        ],
    }


_DEOPT_SCHEMA = _schema(
    "Deopt",
    ("{function}", "Deopt of {function}", "{function}: {reason}"),
    dict.fromkeys(("function", "kind", "reason", "explanation", "tier", "place"), "string"),
)
_STALL_SCHEMA = _schema(
    "Stall",
    ("{function}", "Stall in {function}", "{function}: {summary}"),
    dict.fromkeys(("function", "place", "summary"), "string"),
)
_REQUEST_SCHEMA = _schema(
    "Request",
    ("{route}", "{route}", "{route}"),
    {"route": "string", "id": "integer"} | dict.fromkeys(("cpu", "blocked", "awaited"), "duration"),
)
_COLLECTION_SCHEMA = _schema(
    "Collection",
    ("{kind}", "Collection: {kind}", "{kind}"),
    {"kind": "string", "count": "integer", "paused": "duration", "source": "string"},
)


def schemas(profile: Profile) -> list[dict[str, object]]:
    further = (
        (_STALL_SCHEMA, profile.stalls),
        (_REQUEST_SCHEMA, profile.requests),
        (_COLLECTION_SCHEMA, profile.collections),
    )
    return [_DEOPT_SCHEMA, *(schema for schema, rows in further if len(rows))]


def spans_by_thread(profile: Profile, whole: Profile) -> dict[int, list[Marker]]:
    """Stalls, collections, and the requests that were kept one by one."""
    found = defaultdict(list)
    for stall in stalls(profile, whole):
        found[stall.thread].append(_stall(stall))
    for request in slowest_requests(profile, None, whole):
        found[request.thread].append(_request(request))
    for row in profile.collections:
        found[int(row["thread"])].append(_collection(row))
    return found


def deopts_by_process(profile: Profile, tables: SharedTables) -> dict[int, list[Marker]]:
    found = defaultdict(list)
    for deopt in profile.deopts:
        found[deopt.process].append(_deopt(deopt, tables))
    return found


def marker_table(markers: Sequence[Marker], tables: SharedTables) -> dict[str, object]:
    rows = [
        (
            tables.string(name),
            start / 1e6,
            None if span is None else (start + span) / 1e6,
            _INSTANT if span is None else _INTERVAL,
            CATEGORIES.index(category),
            data,
        )
        for name, start, span, category, data in sorted(markers, key=lambda each: each.start_ns)
    ]
    return table("name startTime endTime phase category data", rows)


def _deopt(deopt: Deopt, tables: SharedTables) -> Marker:
    data: dict[str, object] = {
        "type": "Deopt",
        "function": deopt.function.label,
        "kind": deopt.kind,
        "reason": deopt.reason,
        "explanation": deopt.explanation,
        "tier": deopt.tier,
    }
    if deopt.stack:
        data["place"] = _place(deopt.stack[0])
        data["cause"] = {"time": deopt.time_ns / 1e6, "stack": tables.stack(reversed(deopt.stack))}
    return Marker("Tier-up" if deopt.routine else "Deopt", deopt.time_ns, None, "Deopts", data)


def _stall(stall: Stall) -> Marker:
    name = stall.function.label if stall.function else "no one function"
    data: dict[str, object] = {
        "type": "Stall",
        "function": f"{name} (unsure)" if stall.unsure else name,
        "summary": ", ".join(stall_remarks(stall)),
        **({"place": _place(stall.stack[0])} if stall.stack else {}),
    }
    return Marker("Stall", stall.time_ns, stall.span_ns, "Stalls", data)


def _request(request: Request) -> Marker:
    times = {metric.label: ns / 1e6 for metric, ns in request.times_ns.items()}
    data = {"type": "Request", "route": request.route or "(no route)", "id": request.id, **times}
    return Marker("Request", request.time_ns, request.span_ns, "Requests", data)


def _collection(row: np.void) -> Marker:
    count, span = int(row["count"]), int(row["span_ns"])
    data = {
        "type": "Collection",
        "kind": Collection(row["kind"]).label,
        "count": count,
        "paused": span / 1e6,
        "source": "counted" if row["exact"] else "estimated from samples",
    }
    return Marker(
        "Collection", int(row["time_ns"]), span if count == 1 else None, "Garbage collector", data
    )


def _place(frame: Frame) -> str:
    return ":".join(str(part) for part in (frame.function.file, frame.line, frame.column) if part)
