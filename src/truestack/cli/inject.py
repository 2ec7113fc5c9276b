"""truestack inject"""

import gc
import sys
from contextlib import ExitStack
from pathlib import Path

import click

from truestack.cli.messages import say
from truestack.cli.paths import PATH_OR_DASH, refuse_to_overwrite
from truestack.errors import FormatError
from truestack.formats.atomic import replacing
from truestack.formats.input import STDIN, Input
from truestack.formats.perf_data import PerfData
from truestack.formats.text import counted
from truestack.tools.inject.run import Summary, inject


@click.command()
@click.option("-j", "--jit", is_flag=True, expose_value=False, help="Accepted as in perf; implied.")
@click.option(
    "-i",
    "--input",
    "source",
    type=PATH_OR_DASH,
    default="perf.data",
    show_default=True,
    help="The recording, or - for standard input.",
)
@click.option(
    "-o", "--output", type=PATH_OR_DASH, required=True, help="The recording to write, or -."
)
@click.option(
    "-f", "--force", is_flag=True, expose_value=False, help="Accepted as in perf; implied."
)
@click.option("-v", "--verbose", is_flag=True, help="List the ELF files that are written.")
def command(source: Path, output: Path, verbose: bool) -> None:
    """Add the code in a recording's jitdumps to it, for perf report and perf script.

    Unlike perf inject, this unwinds tightly packed and moved code, and repairs faulty dumps.
    The output refers to a few ELF files that are written beside each dump.
    """
    if output == STDIN and sys.stdout.isatty():
        raise click.UsageError("standard output is a terminal; give -o a file, or pipe it to perf")
    refuse_to_overwrite(output, [source])
    gc.disable()  # A large dump is millions of objects, with no cycle among them.
    with ExitStack() as cleanup:
        try:
            data = PerfData(source if source.is_dir() else Input(source, cleanup).file())
            if output == STDIN:
                file = sys.stdout.buffer
            else:
                file = cleanup.enter_context(cleanup.enter_context(replacing(output)).open("wb"))
            summary = inject(
                data, file, input_folder=source.parent, output_folder=output.parent, notify=say
            )
        except FormatError as error:
            raise FormatError(f"cannot read {source}: {error}") from None
        file.flush()
    if data.damage:
        say(f"{source} {data.damage}; all whole records are kept")
    for path in summary.files if verbose else ():
        say(f"wrote {path}")
    _report(summary, output)


def _report(summary: Summary, output: Path) -> None:
    if summary.repairs:
        repairs = (f"{what} in {counted(n, 'function')}" for what, n in summary.repairs.items())
        say(f"repaired {', '.join(repairs)}")
    if summary.dumps:
        added = f"{counted(summary.functions, 'function')} from {counted(summary.dumps, 'dump')}"
        say(f"wrote {output}, with {added} in {counted(len(summary.files), 'ELF file')}")
    else:
        say(f"wrote {output}, with nothing added: no process left a jitdump with code in it")
