"""The tracer's loop. It reads one Request from stdin, answers with a Reply, and then sends Reports.

It is a process of its own so that nothing that delays or stops the recorder can hold up the
target. It need not detach: the kernel does that when it ends, however it ends.
"""

import os
import signal
import time
from typing import NamedTuple

from truestack.capture.scheduling import wake_promptly
from truestack.capture.tracer.migration import Migrator
from truestack.capture.tracer.outbox import Outbox, receive, send
from truestack.capture.tracer.ticks import Ticks
from truestack.capture.tracer.tracees import Tracees
from truestack.capture.tracer.turns import Turn

HALT = signal.SIGRTMIN

_STDIN, _STDOUT = 0, 1
_WAKING = {signal.SIGCHLD, HALT}
_REPORT_NS = 50_000_000
_STOPPING_NS = 300_000
_PARTING_NS = 1_000_000_000
_PARTING_TICK_NS = 2_000_000


class Request(NamedTuple):
    pid: int
    is_running: bool
    time: int
    rate_hz: int


class Reply(NamedTuple):
    errno: int = 0
    left_out: tuple[int, ...] = ()


def main() -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        _trace(receive(_STDIN))
    except (EOFError, BrokenPipeError):
        return


def _trace(request: Request) -> None:
    outbox = Outbox(_STDOUT)
    period_ns = 10**9 // request.rate_hz
    tracees = Tracees(outbox, period_ns)
    left_out: list[int] = []
    try:
        if request.is_running:
            left_out = tracees.attach(request.pid, os.getppid(), request.time)
        else:
            tracees.follow_from_exec(request.pid, request.time)
    except OSError as error:
        send(_STDOUT, Reply(error.errno or 1))
        return
    send(_STDOUT, Reply(left_out=tuple(left_out)))
    wake_promptly()
    _sample_until_halted(tracees, outbox, period_ns)
    _part(tracees, outbox)


def _sample_until_halted(tracees: Tracees, outbox: Outbox, period_ns: int) -> None:
    ticks = Ticks(period_ns, next_report := time.monotonic_ns())
    migrator = Migrator()
    while not outbox.is_abandoned and _serve(tracees, min(ticks.due, next_report)):
        now = time.monotonic_ns()
        # Reporting comes first, while no thread is waiting for us.
        if now >= next_report:
            outbox.post(tracees.cpu_ns, tracees.settle(now), is_busy=ticks.is_busy)
            next_report = now + _REPORT_NS
        elif ticks.take(now) and not _sample(tracees, migrator, now):
            return


def _sample(tracees: Tracees, migrator: Migrator, tick: int) -> bool:
    """Asks each running thread to stop. Returns False when told to halt."""
    turn = Turn.just_begun()
    from_here, by_cpu = migrator.plan(tracees.active_threads(tick), tick)
    tracees.interrupt_running(from_here, turn, tick, tick)
    for cpu, threads in by_cpu.items():
        # No thread should stand still while we sleep.
        if not _serve(tracees, time.monotonic_ns() + _STOPPING_NS, only_awaited=True):
            return False
        with migrator.visit(cpu) as on_time:
            if on_time:
                now, turn = time.monotonic_ns(), Turn.just_begun()
                tracees.interrupt_running(tracees.update(threads, now), turn, tick, now)
    return True


def _part(tracees: Tracees, outbox: Outbox) -> None:
    """Goes on serving stops until the last report is sent and none of our own is outstanding."""
    tracees.settle(time.monotonic_ns(), at_once=True)
    cpu_ns = tracees.cpu_ns
    give_up = time.monotonic_ns() + _PARTING_NS
    posted = False
    while True:
        posted = posted or outbox.post(cpu_ns, None)
        _serve(tracees, time.monotonic_ns() + _PARTING_TICK_NS)
        is_sent = outbox.is_abandoned or (posted and not outbox.is_sending)
        if (tracees.let_go() or time.monotonic_ns() > give_up) and is_sent:
            return


def _serve(tracees: Tracees, until: int, *, only_awaited: bool = False) -> bool:
    """Serves stops until that time, or until the awaited ones are over. False means halt."""
    while True:
        is_done = tracees.serve_stops(until)
        if only_awaited and not tracees.awaits_stops:
            return True
        left = max(until - time.monotonic_ns(), 0) if is_done else 0
        woken_by = signal.sigtimedwait(_WAKING, left / 1e9)
        if woken_by is not None and woken_by.si_signo == HALT:
            return False
        if woken_by is None or not left:
            return True
