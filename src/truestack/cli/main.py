"""The entry point. A command's module is imported only when it runs, which keeps --help fast."""

import gc
import importlib
import sys
from typing import NoReturn

import click
from click.shell_completion import CompletionItem

from truestack import __version__
from truestack.cli import streams
from truestack.cli.tuning import loading
from truestack.errors import TruestackError

# Each name is a module of this package that defines `command`.
COMMANDS = {
    "record": "Profile a command or a running process.",
    "top": "Show the hottest functions, live.",
    "watch": "Profile continuously, into a folder or an object store.",
    "stacks": "Show every thread's stack in a running process, now.",
    "report": "Show where the time went.",
    "deopts": "List deoptimizations, costliest first.",
    "view": "Open a profile in the browser.",
    "diff": "Compare two profiles.",
    "merge": "Join several profiles into one.",
    "sql": "Query the windows that watch wrote.",
    "import": "Save another profiler's recording as a profile.",
    "export": "Write a profile in another tool's format.",
    "rollup": "Compact the finished days of a folder of windows.",
    "run": "Start a command so that it can be profiled later.",
    "check": "Find the faults in a jitdump.",
    "dump": "Print a jitdump's records, unwinding rules and code.",
    "inject": "Add JIT code to a perf.data, in place of perf inject.",
    "header": "Print the path of the C header for JIT authors.",
    "doctor": "Show what works on this machine, and how to fix the rest.",
    "demo": "Profile a bundled program.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = "import_" if cmd_name == "import" else cmd_name
        with loading():
            command: click.Command = importlib.import_module(f"truestack.cli.{module}").command
        return command

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        names = [name for name in COMMANDS if name.startswith(incomplete)]
        options = click.Command.shell_complete(self, ctx, incomplete)
        return [CompletionItem(name, help=COMMANDS[name]) for name in names] + options

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="truestack")
def truestack() -> None:
    """Profile JIT-compiled programs.

    Every stack shown is the true one, or says where it stops being sure.
    """


def main() -> None:
    streams.make_safe()
    try:
        try:
            truestack(prog_name="truestack")
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        sys.exit(1)
    except TruestackError as error:
        fail(str(error))
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        fail("out of memory")
    finally:
        gc.freeze()  # or Python would search all objects for cycles as it exits


def fail(message: str, exit_status: int = 1) -> NoReturn:
    click.echo(f"truestack: {message}", err=True)
    sys.exit(exit_status)
