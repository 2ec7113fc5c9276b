"""truestack demo"""

import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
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
    with _program() as program:
        click.echo(f"$ truestack record -- {shlex.join(program)}", err=True)
        profile = record(program)
    saved = save_somewhere(profile, path, keep_old=output is None)
    click.echo()
    print_summary(profile, sys.stdout, file=saved)
    if saved is None:
        sys.exit(1)
    if profile.run.exit_status:
        raise TruestackError(f"the demo's program failed ({profile.run.ending})")


@contextmanager
def _program() -> Iterator[list[str]]:
    if not shutil.which("node"):
        say(_WITHOUT_NODE)
        yield [sys.executable, "-m", "truestack.demo"]
    elif "node_modules" not in _NODE_PROGRAM.parts:
        yield ["node", str(_NODE_PROGRAM)]
    else:
        # There it would count as a dependency, and the report would show no code of its own.
        with tempfile.TemporaryDirectory(prefix="truestack-demo-") as folder:
            app = shutil.copytree(_NODE_PROGRAM.parent, Path(folder) / _NODE_PROGRAM.parent.name)
            yield ["node", str(app / _NODE_PROGRAM.name)]
