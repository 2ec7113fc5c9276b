"""The words for stalls and requests, and the filters that show one, for every view."""

import shlex
from datetime import UTC, datetime, timedelta

from truestack.analysis.routes import Request
from truestack.analysis.stalls import Activity, Stall
from truestack.model.memory import Collection
from truestack.model.metrics import Metric
from truestack.model.profile import Profile
from truestack.model.traits import TurnCause
from truestack.views.units import duration

NOTABLE_ERROR_NS = 1_000_000

CAUSE_WORDS = {
    TurnCause.START_UP: "start-up",
    TurnCause.IMPORT: "an import",
    TurnCause.TIMER: "a timer",
    TurnCause.IMMEDIATE: "an immediate",
    TurnCause.REQUEST: "a request",
    TurnCause.RESPONSE: "a response",
    TurnCause.MESSAGE: "a message",
    TurnCause.CHILD: "a child's exit",
    TurnCause.EXIT: "the exit",
    TurnCause.IO: "I/O",
}
ACTIVITY_WORDS = {
    Activity.RUNNING: "running",
    Activity.GC: "collecting garbage",
    Activity.BLOCKED: "blocked",
    Activity.QUEUED: "queued for a CPU",
}
COLLECTING = {
    Collection.UNKNOWN: ACTIVITY_WORDS[Activity.GC],
    Collection.MINOR: "collecting garbage (minor collections)",
    Collection.MAJOR: "collecting garbage (a major collection)",
}


def stall_remarks(stall: Stall) -> list[str]:
    """What began it and where its time went, for a view that gives its function apart."""
    known = [
        stall.cause and f"began with {CAUSE_WORDS[stall.cause]}",
        stall.route and f"served {stall.route}",
        stall.callee and f"mostly in {stall.callee.label}",
        stall.collection is not None and f"mostly {COLLECTING[stall.collection]}",
        *(f"{duration(ns)} {ACTIVITY_WORDS[part]}" for part, ns in stall.parts_ns.items() if ns),
        stall.error_ns >= NOTABLE_ERROR_NS and f"length ± {duration(stall.error_ns)}",
    ]
    return [each for each in known if each]


def stall_range_us(stall: Stall) -> tuple[int, int]:
    """Rounded inwards, so that the turns before and after it stay out."""
    start = max(-(-stall.alone_ns[0] // 1000), 0)
    return start, max(stall.alone_ns[1] // 1000, start + 1)


def cpu_count(cpus: float) -> str:
    return f"{cpus:.3g} CPU{'s' * (cpus != 1)}"


def stall_filter(stall: Stall, profile: Profile) -> str:
    """Options that show just this stall, ready for a shell."""
    start_us, end_us = stall_range_us(stall)
    thread, started = profile.threads[stall.thread], profile.run.started
    options = [] if thread.tid is None else [f"--thread {thread.tid}"]
    host = profile.processes[thread.process].host
    if host and started is not None and _is_of_a_fleet(profile):
        # Each host's windows start at a time of their own, so only dates will do.
        origin = datetime.fromtimestamp(started, UTC)
        since, until = (origin + timedelta(microseconds=each) for each in (start_us, end_us))
        options.append(f"--label {shlex.quote(f'host={host}')}")
        options.append(f"--since {since:%FT%T.%fZ} --until {until:%FT%T.%fZ}")
    else:
        options.append(f"--time {start_us / 1e6:.6f}-{end_us / 1e6:.6f}")
    return " ".join(options + _metric_option(stall.metric))


def _is_of_a_fleet(profile: Profile) -> bool:
    is_labelled = any("host" in dict(labels) for labels in profile.label_sets)
    has_hosts = len({process.host for process in profile.processes}) > 1
    return has_hosts and profile.run.pauses == {} and (is_labelled or profile.run.summed)


def request_filter(request: Request) -> str:
    return " ".join([f"--request {request.id}", *_metric_option(request.metric)])


def _metric_option(metric: Metric) -> list[str]:
    return [] if metric is Metric.CPU else [f"--metric {metric.label}"]
