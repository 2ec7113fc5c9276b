"""The words for stalls and requests, and the filters that show one, for every view."""

from truestack.analysis.routes import Request
from truestack.analysis.stalls import Activity, Stall
from truestack.model.metrics import Metric
from truestack.model.profile import Profile
from truestack.model.traits import TurnCause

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


def stall_filter(stall: Stall, profile: Profile) -> str:
    """Options that show just this stall. They need no quotes in a shell."""
    # Rounded inwards, so that the turns before and after it stay out.
    start_us, end_us = max(-(-stall.time_ns // 1000), 0), (stall.time_ns + stall.span_ns) // 1000
    tid = profile.threads[stall.thread].tid
    options = [] if tid is None else [f"--thread {tid}"]
    options.append(f"--time {start_us / 1e6:.6f}-{max(end_us, start_us + 1) / 1e6:.6f}")
    return " ".join(options + _metric_option(stall.metric))


def request_filter(request: Request) -> str:
    return " ".join([f"--request {request.id}", *_metric_option(request.metric)])


def _metric_option(metric: Metric) -> list[str]:
    return [] if metric is Metric.CPU else [f"--metric {metric.label}"]
