"""truestack demo"""

import shlex
import shutil
import sys
from pathlib import Path

import click

import truestack
from truestack import store
from truestack.cli.messages import say
from truestack.cli.options import DEFAULT_PROFILE
from truestack.cli.paths import FILE_TO_WRITE
from truestack.cli.saving import save_somewhere
from truestack.errors import TruestackError
from truestack.pipeline.record import record
from truestack.views.terminal.summary import print_summary

_NODE_PROGRAM = Path(truestack.__file__).with_name("demo") / "app" / "main.js"
_WITHOUT_NODE = (
    "Node is not on PATH, so the demo profiles its example JIT instead. To see JavaScript, install"
    " Node 20 or later, from https://nodejs.org/en/download or your package manager."
)


@click.command()
@click.option(
    "-o",
    "--output",
    type=FILE_TO_WRITE,
    help=f"The profile to write.  [default: {DEFAULT_PROFILE}]",
)
def command(output: Path | None) -> None:
    """Profile a bundled Node program for a few seconds, and show where the time went."""
    path = output or DEFAULT_PROFILE
    store.check_writable(path)
    if shutil.which("node"):
        program = ["node", str(_NODE_PROGRAM)]
    else:
        say(_WITHOUT_NODE)
        program = [sys.executable, "-m", "truestack.demo"]
    click.echo(f"$ truestack record -- {shlex.join(program)}", err=True)
    profile = record(program)
    saved = save_somewhere(profile, path, keep_old=output is None)
    click.echo()
    print_summary(profile, sys.stdout, file=saved)
    if saved is None:
        sys.exit(1)
    if profile.run.exit_status:
        raise TruestackError(f"the demo's program failed ({profile.run.ending})")
