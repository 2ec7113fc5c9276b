"""truestack run"""

import errno
import os
import secrets
import signal

import click

from truestack.capture.launch import NOT_EXECUTABLE, NOT_FOUND, find_program, original_environment
from truestack.cli.main import fail
from truestack.cli.paths import complete_files
from truestack.errors import LaunchError
from truestack.pipeline.record import prepared_environment, scratch_parent


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument(
    "program",
    metavar="-- COMMAND...",
    nargs=-1,
    required=True,
    type=click.UNPROCESSED,
    shell_complete=complete_files,
)
@click.option("--precise", is_flag=True, help="Turn off what the runtime cannot describe.")
def command(program: tuple[str, ...], precise: bool) -> None:
    """Start a command, sampling nothing, so that a later `record -p PID` can name its code.

    The command replaces this process, and so has its pid.
    """
    try:
        found = find_program(program, _environment(precise))
    except LaunchError as error:
        fail(str(error), error.exit_status)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execve(found.path, list(found.arguments), found.environment)
    except OSError as error:
        status = NOT_FOUND if error.errno == errno.ENOENT else NOT_EXECUTABLE
        fail(f"cannot run {program[0]!r}: {error.strerror}", status)


def _environment(precise: bool) -> dict[str, str]:
    # Inside a recording all is prepared, and a short program's files outlive it in that folder.
    if os.path.isdir(os.environ.get("TRUESTACK_FOLDER", "")):
        return original_environment()
    # Nothing is left to remove a folder, so there is none: V8 gets files that are already deleted.
    return prepared_environment(scratch_parent() / f"truestack-{secrets.token_hex(8)}", precise)
