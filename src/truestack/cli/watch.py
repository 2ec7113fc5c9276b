"""truestack watch"""

import importlib
import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from truestack.analysis.moments import parse_length
from truestack.analysis.selection import parse_label
from truestack.capture import descriptors
from truestack.capture.process_files import ProcessFiles
from truestack.capture.target import running_process
from truestack.cli import record
from truestack.cli.messages import say
from truestack.cli.paths import PATH
from truestack.cli.record import RecordingCommand, exit_as, exiting_on_failure
from truestack.cli.sizes import size
from truestack.cli.tuning import Tidying, loading
from truestack.fleet.destination import Destination, Origin
from truestack.fleet.extra import needs_extra
from truestack.fleet.places import open_place
from truestack.fleet.push import open_receiver
from truestack.fleet.watching.dispatcher import Dispatcher, default_spool
from truestack.fleet.watching.origins import OWN_LABELS, origin_of
from truestack.model.profile import Profile
from truestack.pipeline.record import Windowing, recording

DEFAULT_RATE_HZ = 19

_AS_IN_RECORD = (
    "program",
    "pid",
    "duration",
    "sampler",
    "precise",
    "no_waits",
    "async_",
    "allocations",
)
_SHORTEST_WINDOW_SECONDS, _LONGEST_WINDOW_SECONDS = 0.1, 3600


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if seconds := parse_length(text) / 1e9:
            return seconds
    raise click.BadParameter(f"{text!r} is no length of time such as 60, 90s, 12h or 14d")


def _window_seconds(text: str) -> float:
    if not _SHORTEST_WINDOW_SECONDS <= (seconds := _seconds(text)) <= _LONGEST_WINDOW_SECONDS:
        raise click.BadParameter(f"{text!r} is not between {_SHORTEST_WINDOW_SECONDS}s and 1h")
    return seconds


def _age_seconds(text: str) -> float:
    """A number that was meant as days would remove all that the service has."""
    seconds = _seconds(text)
    if not text[-1].isalpha():
        raise click.BadParameter(f"{text!r} needs a unit, as in {text}d or {text}h")
    return seconds


def _label(text: str) -> tuple[str, str]:
    key, value = parse_label(text)
    if key in OWN_LABELS:
        raise click.BadParameter(f"the label {key!r} is truestack's own; choose another key")
    return key, value


class _WatchCommand(RecordingCommand):
    def check(self, ctx: click.Context) -> None:
        super().check(ctx)
        given = ctx.params
        if not (given["to"] or given["push"]):
            raise click.UsageError("give --to FOLDER, --to s3://BUCKET/PREFIX or --push URL", ctx)
        if not given["to"] and (given["max_size"] or given["max_age"]):
            raise click.UsageError("--max-size and --max-age are limits for --to", ctx)
        if given["max_size"] == 0:
            raise click.UsageError("--max-size must be more than 0", ctx)
        for key, value in given["label"]:
            if dict(given["label"])[key] != value:
                raise click.UsageError(f"--label gives {key!r} two values", ctx)
        if given["deopts"] and (given["pid"] or given["passive"]):
            raise click.UsageError("--deopts needs a command, and no --passive", ctx)


@click.command(
    cls=_WatchCommand,
    context_settings={"allow_interspersed_args": False},
    params=[each for each in record.command.params if each.name in _AS_IN_RECORD],
)
@click.option("--to", metavar="PLACE", help="Where windows go: a folder, or s3://BUCKET/PREFIX.")
@click.option(
    "--push",
    metavar="URL",
    multiple=True,
    help="Send windows to Pyroscope or an OTLP receiver; otlp takes the URL from OTEL_*.",
)
@click.option(
    "--every",
    metavar="SECONDS",
    type=_window_seconds,
    default="60",
    help="The length of a window.  [default: 60]",
)
@click.option(
    "-F",
    "--rate",
    metavar="HZ",
    type=click.IntRange(1, record.HIGHEST_RATE_HZ),
    default=DEFAULT_RATE_HZ,
    help=f"Samples for each second of CPU time.  [default: {DEFAULT_RATE_HZ}]",
)
@click.option("--service", metavar="NAME", help="Whose windows these are.  [default: the program]")
@click.option("--version", metavar="TEXT", help="The service's version, for diff.")
@click.option("--host", metavar="NAME", help="In place of this machine's name.")
@click.option(
    "--label", metavar="KEY=VALUE", type=_label, multiple=True, help="A label for every window."
)
@click.option(
    "--max-size", metavar="SIZE", type=size, help="Remove the service's oldest windows beyond this."
)
@click.option(
    "--max-age",
    metavar="LENGTH",
    type=_age_seconds,
    help="Remove those older than this, such as 14d.",
)
@click.option("--no-source", is_flag=True, help="Leave out source text.")
@click.option("--deopts", is_flag=True, help="Turn the runtime's log on, as record does.")
@click.option("--passive", is_flag=True, help="Change nothing in the program, as is the default.")
@click.option(
    "--spool",
    metavar="FOLDER",
    type=PATH,
    help="Where windows wait.  [default: ~/.local/state/truestack/spool]",
)
@click.option(
    "--spool-size",
    metavar="SIZE",
    type=size,
    default="64M",
    help="How much may wait for each destination.  [default: 64M]",
)
def command(
    program: tuple[str, ...],
    pid: int | None,
    to: str | None,
    push: Sequence[str],
    every: float,
    rate: int,
    service: str | None,
    version: str | None,
    host: str | None,
    label: Sequence[tuple[str, str]],
    max_size: int | None,
    max_age: float | None,
    no_source: bool,
    deopts: bool,
    passive: bool,
    spool: Path | None,
    spool_size: int,
    no_waits: bool,
    **sampling: Any,
) -> None:
    """Profile a command or a process for as long as it runs, and store a window every minute."""
    with loading():  # so that no collection has to go through its objects
        importlib.import_module("truestack.pipeline.live_windows")
    is_inside = deopts or sampling["precise"] or sampling["async_"] or sampling["allocations"]
    with exiting_on_failure():
        arguments = ProcessFiles(running_process(pid)).cmdline if pid else program
        receivers = [open_receiver(url, os.environ) for url in dict.fromkeys(push)]
        for receiver in receivers:
            arguments = receiver.secrets.cleaned(arguments)
        origin = origin_of(arguments, dict(label), host=host, service=service, version=version)
        stores = [_storage(to, origin, max_size, max_age)] if to else []
        destinations = [*stores, *receivers]
        dispatcher = Dispatcher(
            destinations, origin, _notify, spool=spool or default_spool(), spool_bytes=spool_size
        )
        tidying = Tidying()

        def deliver(window: Profile) -> None:
            window = replace(window, sources={}) if no_source or not to else window
            for receiver in receivers:
                window = receiver.secrets.removed_from(window)
            dispatcher.deliver(window)
            tidying.if_due()

        if program:
            descriptors.hand_over(Path(os.devnull))
        with recording(
            program,
            pid=pid,
            rate_hz=rate,
            passive=bool(program) and not is_inside,
            waits=not no_waits,
            notify=_notify,
            windowing=Windowing(every, deliver, is_endless=True),
            on_start=lambda _capture, _run: dispatcher.start(),
            **sampling,
        ) as (last, wait):
            deliver(last)
            dispatcher.close()
            status = wait() or 0
    exit_as(status)


def _storage(to: str, origin: Origin, max_size: int | None, max_age: float | None) -> Destination:
    with needs_extra(), loading():
        from truestack.fleet.watching.retention import Limits
        from truestack.fleet.watching.storage import Storage

    limits = Limits(max_size or math.inf, max_age or math.inf)
    storage = Storage(open_place(to), origin.service, limits, _notify)
    storage.check()
    return storage


def _notify(message: str) -> None:
    with suppress(OSError):  # the log may be on the disk that is full
        say(message)
