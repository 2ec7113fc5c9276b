"""truestack top"""

import os
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from truestack import store
from truestack.analysis.history import History
from truestack.capture import descriptors, procfs
from truestack.capture.signals import RELAYED, handling
from truestack.cli import record
from truestack.cli.messages import say
from truestack.cli.options import Number
from truestack.cli.paths import FILE_TO_WRITE
from truestack.cli.record import (
    OWN_FAILURE,
    RecordingCommand,
    exit_as,
    exiting_on_failure,
    optional,
)
from truestack.cli.saving import save_somewhere
from truestack.cli.top_session import PlainSession, Session, TerminalSession
from truestack.model.metrics import METRICS, Metric
from truestack.pipeline.record import Windowing, recording
from truestack.views.live.terminal import find_terminal
from truestack.views.terminal.summary import print_summary

_RECENT_SECONDS = 10
_AS_IN_RECORD = (
    "program",
    "pid",
    "rate",
    "duration",
    "sampler",
    "precise",
    "passive",
    "async_",
    "allocations",
)
_STDOUT, _STDERR = 1, 2


@click.command(
    cls=RecordingCommand,
    context_settings={"allow_interspersed_args": False},
    params=[each for each in record.command.params if each.name in _AS_IN_RECORD],
)
@click.option(
    "-o", "--output", type=FILE_TO_WRITE, help="Save the session as this profile when it ends."
)
@click.option(
    "--interval",
    metavar="SECONDS",
    type=Number(0.2, 60),
    default=1,
    help="How often the table is renewed.  [default: 1]",
)
@click.option(
    "--metric",
    type=click.Choice(list(METRICS)),
    default="cpu",
    help="What the table shows.  [default: cpu]",
)
@click.option("--plain", is_flag=True, help="Print one table after another, as without a terminal.")
def command(
    program: tuple[str, ...],
    rate: int | None,
    output: Path | None,
    interval: float,
    metric: str,
    plain: bool,
    **sampling: Any,
) -> None:
    """Show the hottest functions of a command or a running process, live. Press ? for the keys."""
    with exiting_on_failure(BrokenPipeError):
        if output:
            store.check_writable(output)
        with ExitStack() as cleanup:
            history = History(recent_windows=max(round(_RECENT_SECONDS / interval), 1))
            session = _session(history, METRICS[metric], launches=bool(program), plain=plain)
            cleanup.callback(session.close)
            if program:
                descriptors.hand_over(output or Path(os.devnull))
            else:
                # The recording does not take all of these, and none may leave the terminal raw.
                heeded = [n for n in RELAYED if signal.getsignal(n) != signal.SIG_IGN]
                cleanup.enter_context(handling(heeded, lambda _: session.stop()))
            status = _follow(session, program, output, interval, rate_hz=rate, **sampling)
    exit_as(status)


def _session(history: History, metric: Metric, *, launches: bool, plain: bool) -> Session:
    # Standard output is a launched program's, and serves only where it is a terminal anyway.
    if not plain and (terminal := find_terminal([_STDERR, _STDOUT] if launches else [_STDOUT])):
        try:
            return TerminalSession(history, terminal, metric, launches=launches)
        except OSError as error:
            say(f"printing plain tables, as the program cannot be given a terminal: {error}")
    return PlainSession(history, sys.stderr if launches else sys.stdout, metric)


def _follow(
    session: Session,
    program: tuple[str, ...],
    output: Path | None,
    interval: float,
    **sampling: Any,
) -> int:
    with recording(
        program,
        notify=session.notify,
        windowing=Windowing(interval, session.deliver),
        on_start=session.start,
        **sampling,
    ) as (last, wait):
        runs_on = bool(program) and last.run.exit_status is None
        session.end(has_exited=not runs_on)
        profile = session.history.adding(last).whole()
        saved = output and save_somewhere(profile, output, keep_old=False)
        with optional("print the summary"):
            print_summary(profile, session.stream, file=saved)
        if runs_on:
            say("sampling has ended; waiting for the program, which has the terminal again")
        elif not program and procfs.live_thread(sampling["pid"]) is None:
            say("the process has ended")
        status = wait() or 0
    if session.has_quit and status in (-signal.SIGINT, 128 + signal.SIGINT):
        status = 0
    return status or (OWN_FAILURE if session.has_failed or (output and not saved) else 0)
