"""truestack import"""

from collections.abc import Sequence
from pathlib import Path

import click

from truestack import store
from truestack.cli.messages import say, warn
from truestack.cli.options import DEFAULT_PROFILE
from truestack.cli.paths import FILE_TO_WRITE, PATH, refuse_to_overwrite
from truestack.formats.text import counted
from truestack.pipeline.importing.load import load


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=PATH)
@click.option(
    "-o",
    "--output",
    type=FILE_TO_WRITE,
    help=f"The profile to write.  [default: {DEFAULT_PROFILE}]",
)
def command(files: Sequence[Path], output: Path | None) -> None:
    """Save another profiler's recording as a profile.

    FILE is a perf.data, perf script text, a V8 log, a .cpuprofile, a .heapprofile, a Chrome trace,
    a pprof profile, speedscope's JSON, folded stacks or an export of truestack, plain or
    compressed, or a folder of them; - is standard input. A perf.data may come with its jitdumps,
    V8 logs and perf maps. Several recordings are joined into one profile.
    """
    target = output or DEFAULT_PROFILE
    refuse_to_overwrite(output, files)
    store.check_writable(target)
    profile = load(files, output=target)
    store.save(profile, target, keep_old=output is None)
    warn(profile.run.warnings)
    samples = counted(int(profile.samples["count"].sum()), "sample")
    deopts = f", {counted(len(profile.deopts), 'deopt')}" if profile.deopts else ""
    say(f"wrote {target} ({samples}{deopts})")
