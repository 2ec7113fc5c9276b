"""The tables of the Python API, as NumPy columns."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.allocation_sites import allocation_sites
from truestack.analysis.amounts import Amount, unit_of
from truestack.analysis.loads import load_tree
from truestack.analysis.packages import package_costs
from truestack.analysis.routes import SIZES, TIMES, label_costs, slowest_requests
from truestack.analysis.stalls import Activity, stalls
from truestack.analysis.thread_states import main_thread, thread_states
from truestack.model.frames import Frame, Function
from truestack.model.memory import Collection, Gauge
from truestack.model.metrics import Unit
from truestack.model.packages import package_of
from truestack.model.profile import Profile
from truestack.model.reasons import as_reason
from truestack.model.wall_time import STATES

# Arrays of one length, by name, as `pandas.DataFrame` takes them.
Columns = dict[str, NDArray[Any]]


def state_columns(profile: Profile) -> Columns:
    states, main = thread_states(profile), main_thread(profile)
    return {
        **thread_columns(profile, list(states)),
        "main": np.array([thread == main for thread in states], np.bool_),
        **{
            f"{state}_ms": _times(getattr(row, state) for row in states.values())
            for state in STATES
        },
    }


def stall_columns(profile: Profile, whole: Profile) -> Columns:
    rows = stalls(profile, whole)
    places = [row.stack[0] if row.stack else None for row in rows]
    return {
        **thread_columns(profile, [row.thread for row in rows]),
        "start_ms": _times(row.time_ns for row in rows),
        "duration_ms": _times(row.span_ns for row in rows),
        "error_ms": _times(row.error_ns for row in rows),
        "function": texts(at.function.name if at else None for at in places),
        "title": texts(at.function.title if at else None for at in places),
        "file": texts(at.function.file if at else None for at in places),
        "line": numbers(at.line if at else None for at in places),
        "unsure": np.array([row.unsure for row in rows], np.bool_),
        "callee": texts(row.callee.name if row.callee else None for row in rows),
        "cause": texts(row.cause and row.cause.value for row in rows),
        "route": texts(row.route for row in rows),
        "collection": texts(None if r.collection is None else r.collection.label for r in rows),
        **{f"{part}_ms": _times(row.parts_ns[part] for row in rows) for part in Activity},
    }


def cost_columns(profile: Profile, label: str) -> Columns:
    rows = label_costs(profile, label)
    return {
        "value": texts(row.value for row in rows),
        "requests": numbers(row.requests for row in rows),
        "latency_ms": _times(row.latency_ns for row in rows),
        "slowest_ms": _times(row.slowest_ns for row in rows),
        **{f"{each.label}_ms": _times(row.times_ns[each] for row in rows) for each in TIMES},
        **{
            f"{each.label}_bytes": numbers(row.sizes[each] for row in rows)
            for each in SIZES
            if each in profile.metrics
        },
        "unsure": np.array([row.unsure for row in rows], np.float64),
    }


def package_columns(profile: Profile) -> Columns:
    rows = package_costs(profile)
    amounts = {key: [getattr(row, key) for row in rows] for key in ("self", "total", "load")}
    return {
        "name": texts(row.name for row in rows),
        **_amount_columns(amounts, unit_of(profile)),
        "unsure": np.array(
            [row.unsure_weight / (row.self.weight or 1) for row in rows], np.float64
        ),
    }


def load_columns(profile: Profile) -> Columns:
    rows = load_tree(profile)
    amounts = {key: [getattr(row, key) for row in rows] for key in ("self", "total")}
    return {
        "package": texts(row.package for row in rows),
        "file": texts(row.file for row in rows),
        "parent": numbers(row.parent for row in rows),
        "depth": numbers(row.depth for row in rows),
        **_amount_columns(amounts, unit_of(profile)),
    }


def _amount_columns(amounts: dict[str, list[Amount]], unit: Unit) -> Columns:
    found: Columns = {}
    for key, rows in amounts.items():
        weights = np.array([row.weight for row in rows], np.float64)
        found[key] = numbers(row.samples for row in rows)
        found[f"{key}_ms"] = weights * (1e-6 if unit is Unit.NANOSECONDS else np.nan)
        if unit is Unit.BYTES:
            found[f"{key}_bytes"] = weights.astype(np.int64)
    return found


def request_columns(profile: Profile, whole: Profile) -> Columns:
    rows = slowest_requests(profile, whole=whole)
    return {
        "id": numbers(row.id for row in rows),
        **thread_columns(profile, [row.thread for row in rows]),
        "route": texts(row.route for row in rows),
        "start_ms": _times(row.time_ns for row in rows),
        "duration_ms": _times(row.span_ns for row in rows),
        **{f"{each.label}_ms": _times(row.times_ns[each] for row in rows) for each in TIMES},
        "stalled_ms": _times(row.stalled_ns for row in rows),
        "open": np.array([row.is_open for row in rows], np.bool_),
    }


def memory_columns(profile: Profile) -> Columns:
    rows = profile.memory
    return {
        **thread_columns(profile, rows["thread"].tolist()),
        "time_ms": rows["time_ns"] / 1e6,
        "gauge": texts(gauge.label for gauge in Gauge)[rows["gauge"]],
        "bytes": rows["bytes"].astype(np.int64),
    }


def collection_columns(profile: Profile) -> Columns:
    rows = profile.collections
    return {
        **thread_columns(profile, rows["thread"].tolist()),
        "start_ms": rows["time_ns"] / 1e6,
        "kind": texts(kind.label for kind in Collection)[rows["kind"]],
        "count": rows["count"].astype(np.int64),
        "pause_ms": rows["span_ns"] / 1e6,
        "longest_ms": rows["longest_ns"] / 1e6,
        "estimated": rows["exact"] == 0,
    }


def site_columns(profile: Profile) -> Columns:
    sites = allocation_sites(profile)
    courses = [site.course for site in sites]
    return {
        **thread_columns(profile, [site.thread for site in sites]),
        "function": texts(site.at.function.name for site in sites),
        "title": texts(site.at.function.title for site in sites),
        "file": texts(site.at.function.file for site in sites),
        "line": numbers(site.at.line for site in sites),
        "allocated_bytes": numbers(site.allocated for site in sites),
        "retained_bytes": numbers(site.retained if site.course else None for site in sites),
        "peak_bytes": numbers(site.peak if site.course else None for site in sites),
        "trend": texts(each.trend.value if each else None for each in courses),
        "bytes_per_second": np.array([c and c.bytes_per_second for c in courses], np.float64),
        "unsure": np.array([site.unsure for site in sites], np.bool_),
    }


def thread_columns(profile: Profile, indexes: Sequence[int]) -> Columns:
    threads = [profile.threads[index] for index in indexes]
    return {
        "pid": numbers(profile.processes[thread.process].pid for thread in threads),
        "tid": numbers(thread.tid for thread in threads),
        "thread": texts(thread.name for thread in threads),
        "thread_title": texts(thread.title for thread in threads),
        "process_title": texts(profile.processes[thread.process].title for thread in threads),
    }


def function_columns(functions: Sequence[Function]) -> Columns:
    return {
        "name": texts(function.name for function in functions),
        "title": texts(function.title for function in functions),
        "kind": texts(function.kind.value for function in functions),
        "owner": texts(function.owner.value for function in functions),
        "package": texts(map(package_of, functions)),
        "file": texts(function.file for function in functions),
    }


def frame_columns(frames: Sequence[Frame]) -> Columns:
    return {
        **function_columns([frame.function for frame in frames]),
        "line": numbers(frame.line for frame in frames),
        "column": numbers(frame.column for frame in frames),
        "tier": texts(frame.tier for frame in frames),
        "inlined": np.array([frame.inlined for frame in frames], np.bool_),
        "async": np.array([frame.awaits for frame in frames], np.bool_),
        "unsure": texts(frame.unsure and str(frame.unsure) for frame in frames),
        "unsure_code": texts(frame.unsure and as_reason(frame.unsure).code for frame in frames),
    }


def texts(values: Iterable[str | None]) -> NDArray[np.object_]:
    return np.fromiter(values, object)


def numbers(values: Iterable[int | None]) -> NDArray[np.int64]:
    return np.fromiter((-1 if value is None else value for value in values), np.int64)


def _times(nanoseconds: Iterable[int | None]) -> NDArray[np.float64]:
    return np.array(list(nanoseconds), np.float64) / 1e6
