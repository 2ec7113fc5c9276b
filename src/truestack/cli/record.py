"""truestack record"""

import os
import resource
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

import click

from truestack import store
from truestack.capture import descriptors
from truestack.capture.target import RecorderFailure, describe_failure
from truestack.cli.kept_dumps import KeptDumps
from truestack.cli.main import fail
from truestack.cli.messages import say
from truestack.cli.options import DEFAULT_PROFILE, Number
from truestack.cli.paths import FILE_TO_WRITE, PATH, complete_files
from truestack.cli.saving import save_somewhere
from truestack.errors import LaunchError, TruestackError
from truestack.formats.atomic import replacing
from truestack.model.profile import Profile
from truestack.pipeline.record import recording

OWN_FAILURE = 125
HIGHEST_RATE_HZ = 20_000


class RecordingCommand(click.Command):
    """Any status but 125 to 127 could be the program's, so wrong usage gives 125 too."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            rest = super().parse_args(ctx, args)
            if not ctx.resilient_parsing:
                self.check(ctx)
        except click.UsageError as error:
            fail(f"{error.format_message()} (see `{ctx.command_path} --help`)", OWN_FAILURE)
        return rest

    def check(self, ctx: click.Context) -> None:
        if bool(ctx.params["program"]) == bool(ctx.params["pid"]):
            raise click.UsageError("give either a command, after --, or -p PID", ctx)
        if ctx.params.get("passive"):
            _check_passive(ctx)
        for name, flag in ("async_", "--async"), ("allocations", "--allocations"):
            if ctx.params.get(name):
                _check_hooks(ctx, flag)
        if ctx.params.get("keep_dumps") and (ctx.params["pid"] or ctx.params["passive"]):
            raise click.UsageError(
                "--keep-dumps sets a command's JITDUMPDIR; with -p or --passive, a dump stays"
                " where its JIT writes it",
                ctx,
            )


def _check_passive(ctx: click.Context) -> None:
    if ctx.params["pid"]:
        raise click.UsageError("--passive is for a command; -p changes nothing as it is", ctx)
    if ctx.params.get("precise"):
        raise click.UsageError(
            "--precise changes the runtime's flags, which --passive forbids", ctx
        )


def _check_hooks(ctx: click.Context, flag: str) -> None:
    if ctx.params["pid"]:
        raise click.UsageError(
            f"{flag} puts hooks into a program as it starts; give a command instead of -p", ctx
        )
    if ctx.params["passive"]:
        raise click.UsageError(f"{flag} puts hooks into the program, which --passive forbids", ctx)


@click.command(cls=RecordingCommand, context_settings={"allow_interspersed_args": False})
@click.argument(
    "program",
    metavar="-- COMMAND...",
    nargs=-1,
    type=click.UNPROCESSED,
    shell_complete=complete_files,
)
@click.option(
    "-o",
    "--output",
    type=FILE_TO_WRITE,
    help=f"Where to save the profile. Without it, an earlier {DEFAULT_PROFILE} is kept as .old.",
)
@click.option(
    "-F",
    "--rate",
    metavar="HZ",
    type=click.IntRange(1, HIGHEST_RATE_HZ),
    help="Samples for each second of CPU time: 999, or fewer with ptrace.",
)
@click.option(
    "-d",
    "--duration",
    metavar="SECONDS",
    type=Number(0, 10**7, min_open=True),
    help="Stop sampling after this long. The program runs on.",
)
@click.option(
    "-p", "--pid", metavar="PID", type=click.IntRange(1), help="Profile a process that is running."
)
@click.option(
    "--sampler",
    type=click.Choice(["auto", "perf", "ptrace"]),
    default="auto",
    help="auto takes perf_event, and ptrace where that is refused. ptrace gives Python's lines.",
)
@click.option("--precise", is_flag=True, help="Turn off what the runtime cannot describe.")
@click.option(
    "--passive", is_flag=True, help="Change nothing in the program, and so record no deopts."
)
@click.option("--no-waits", is_flag=True, help="Leave out thread states, waits and stalls.")
@click.option(
    "--async",
    "async_",
    is_flag=True,
    help="Put hooks into Node, for async callers, awaited time and HTTP routes.",
)
@click.option(
    "--allocations", is_flag=True, help="Sample what Node allocates, and what of that stays alive."
)
@click.option(
    "--keep-dumps",
    metavar="FOLDER",
    type=PATH,
    help="Have JITs write their jitdumps here, to stay.",
)
@click.option("--open", "opens", is_flag=True, help="Write the HTML report too, and open it.")
def command(
    program: tuple[str, ...],
    output: Path | None,
    rate: int | None,
    duration: float | None,
    pid: int | None,
    sampler: str,
    precise: bool,
    passive: bool,
    no_waits: bool,
    async_: bool,
    allocations: bool,
    keep_dumps: Path | None,
    opens: bool,
) -> None:
    """Profile a command, with all its threads and children, and show where the time went."""
    path = output or DEFAULT_PROFILE
    with exiting_on_failure():
        store.check_writable(path)
        kept = KeptDumps(keep_dumps) if keep_dumps else None
        descriptors.hand_over(path)
        with recording(
            program,
            pid=pid,
            rate_hz=rate,
            duration=duration,
            sampler=sampler,
            precise=precise,
            passive=passive,
            waits=not no_waits,
            async_=async_,
            allocations=allocations,
            dump_folder=keep_dumps,
            notify=say,
        ) as (profile, wait):
            saved = save_somewhere(profile, path, keep_old=output is None)
            with optional("print the summary"):
                _print_summary(profile, saved)
            if kept:
                with optional("list the dumps"):
                    say(kept.outcome())
            if opens and saved:
                with optional("open the report"):
                    _open_report(profile, saved)
            status = wait()
    # The program's failure is always told. Its success is ours only with a profile to show.
    exit_as(status or (0 if saved else OWN_FAILURE))


@contextmanager
def exiting_on_failure(*let_through: type[Exception]) -> Iterator[None]:
    """Says why a recording failed, and exits: as the program did, if it failed too."""
    try:
        yield
    except let_through:
        raise
    except LaunchError as error:
        fail(str(error), error.exit_status)
    except RecorderFailure as error:
        with suppress(OSError):  # the log may be on the disk that is full
            say(str(error))
        exit_as(error.exit_status or OWN_FAILURE)
    except (TruestackError, OSError) as error:
        fail(str(error), OWN_FAILURE)
    except Exception as error:
        fail(describe_failure(error), OWN_FAILURE)


@contextmanager
def optional(step: str) -> Iterator[None]:
    """For what must not cost the program its status."""
    try:
        yield
    except Exception as error:
        say(f"could not {step}: {describe_failure(error)}")


def _print_summary(profile: Profile, saved: Path | None) -> None:
    from truestack.views.terminal.summary import print_summary

    print_summary(profile, sys.stderr, file=saved)


def _open_report(profile: Profile, saved: Path) -> None:
    from truestack.views.html import browser
    from truestack.views.html.report import render

    page = saved.with_name(f"{saved.name}.html")
    with replacing(page) as scratch:
        scratch.write_text(render(profile), "utf-8")
    say(f"the report is {page.absolute()}")
    browser.show(page)


def exit_as(status: int) -> NoReturn:
    """Ends as the program did, by its signal if it had one, and without tearing objects down."""
    sys.stderr.flush()
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):  # SIGKILL has no disposition to reset
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        signal.raise_signal(-status)
    os._exit(status if status >= 0 else 128 - status)
