"""Threads' states, stalls, routes and requests as JSON; see docs/reports.md."""

from truestack.analysis.routes import LabelCost, Request
from truestack.analysis.stalls import Stall, stalls
from truestack.analysis.thread_states import States, condition, main_thread, thread_states
from truestack.model.metrics import Metric
from truestack.model.profile import Profile
from truestack.model.wall_time import STATES
from truestack.views.terminal.as_json import Document, milliseconds, thread_document
from truestack.views.wait_wording import request_filter, stall_filter


def waiting_document(profile: Profile, whole: Profile) -> Document:
    states, main, quota = thread_states(profile), main_thread(profile), profile.run.quota
    return {
        "main_thread": states_document(None if main is None else states[main]),
        "thread_states": [
            thread_document(profile, thread) | {"main": thread == main} | _state_times(row)
            for thread, row in states.items()
        ],
        "condition": condition(profile),
        "quota": quota and {"cpus": quota.cpus, "throttled_ms": milliseconds(quota.throttled_ns)},
        "loops_watched": profile.run.loops_watched,
        "stalls": [_stall(each, profile) for each in stalls(profile, whole)],
    }


def states_document(states: States | None) -> Document | None:
    if states is None:
        return None
    return {key: ms for key, ms in _state_times(states).items() if ms or key != "unseen_ms"}


def cost_document(row: LabelCost) -> Document:
    return {
        "value": row.value,
        "requests": row.requests,
        "open_requests": row.open_requests,
        "latency_ms": milliseconds(row.latency_ns),
        "slowest_ms": milliseconds(row.slowest_ns),
        **_metric_times(row.times_ns),
        **{f"{metric.label}_bytes": size for metric, size in row.sizes.items()},
        "unsure": row.unsure,
    }


def request_document(request: Request, profile: Profile) -> Document:
    return {
        "id": request.id,
        **_span(profile, request),
        "route": request.route,
        "open": request.is_open,
        **_metric_times(request.times_ns),
        "stalled_ms": milliseconds(request.stalled_ns),
        "filter": request_filter(request),
    }


def _stall(stall: Stall, profile: Profile) -> Document:
    at = stall.stack[0] if stall.stack else None
    return {
        **_span(profile, stall),
        "function": at and at.function.name,
        "title": at and at.function.title,
        "file": at and at.function.file,
        "line": at and at.line,
        "unsure": stall.unsure,
        "callers": [frame.function.name for frame in stall.stack[1:]],
        "callee": stall.callee and stall.callee.name,
        "cause": stall.cause,
        "route": stall.route,
        "collection": None if stall.collection is None else stall.collection.label,
        **{f"{part}_ms": milliseconds(time_ns) for part, time_ns in stall.parts_ns.items()},
        "error_ms": milliseconds(stall.error_ns),
        "filter": stall_filter(stall, profile),
    }


def _span(profile: Profile, row: Stall | Request) -> Document:
    thread = profile.threads[row.thread]
    return {
        "pid": profile.processes[thread.process].pid,
        "tid": thread.tid,
        "start_ms": milliseconds(row.time_ns),
        "duration_ms": milliseconds(row.span_ns),
    }


def _state_times(states: States) -> Document:
    return {f"{state}_ms": milliseconds(ns) for state, ns in zip(STATES, states, strict=True)}


def _metric_times(times_ns: dict[Metric, int]) -> Document:
    return {f"{metric.label}_ms": milliseconds(ns) for metric, ns in times_ns.items()}
