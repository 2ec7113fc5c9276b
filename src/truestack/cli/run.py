"""truestack run"""

import errno
import os
import signal
from collections.abc import Mapping

import click

from truestack import agents
from truestack.capture.launch import NOT_EXECUTABLE, NOT_FOUND, find_program, original_environment
from truestack.cli.main import fail
from truestack.cli.messages import say
from truestack.cli.paths import complete_files
from truestack.cli.sizes import size
from truestack.errors import LaunchError
from truestack.pipeline.scratch import unused_path
from truestack.runtimes.launch import DEFAULT_MAX_SIZE, Launch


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
@click.option(
    "--max-size",
    type=size,
    metavar="SIZE",
    default=DEFAULT_MAX_SIZE,
    help=f"The cap on each process's hidden files: {DEFAULT_MAX_SIZE >> 20}M, or a size like 1G.",
)
def command(program: tuple[str, ...], precise: bool, max_size: int) -> None:
    """Start a command, sampling nothing, so that a later `record -p PID` can name its code.

    The command replaces this process, and so has its pid.
    """
    try:
        found = find_program(program, original_environment())
    except LaunchError as error:
        fail(str(error), error.exit_status)
    env = found.environment
    if not _is_inside_recording(env):
        # Nothing is left to remove a folder, so there is none: side files have no names.
        env = Launch(unused_path(), precise, max_size).environment(found.path, env, say)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execve(found.path, list(found.arguments), env)
    except OSError as error:
        status = NOT_FOUND if error.errno == errno.ENOENT else NOT_EXECUTABLE
        fail(f"cannot run {program[0]!r}: {error.strerror}", status)


def _is_inside_recording(env: Mapping[str, str]) -> bool:
    """All is prepared there, and a short program's files outlive it in that folder."""
    has_library = agents.PRELOAD_NAME in env.get("LD_PRELOAD", "")
    return has_library and os.path.isdir(env.get(agents.FOLDER_VARIABLE, ""))
