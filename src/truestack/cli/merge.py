"""truestack merge"""

from collections.abc import Sequence
from pathlib import Path

import click

from truestack import store
from truestack.analysis.merge import merge
from truestack.analysis.selection import Selection
from truestack.cli.messages import say, warn
from truestack.cli.options import window_options
from truestack.cli.paths import FILE_TO_WRITE, PATH
from truestack.fleet.loading import load_narrowed
from truestack.formats.text import counted


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=PATH)
@click.option("-o", "--output", required=True, type=FILE_TO_WRITE, help="The profile to write.")
@window_options
def command(files: Sequence[Path], output: Path, selection: Selection) -> None:
    """Join runs, processes or hosts into one profile.

    Each sample keeps the time that it stands for, so the runs may differ in rate.
    """
    store.check_writable(output)
    profiles = load_narrowed(files, selection, output=output)
    merged = merge(profiles)
    store.save(merged, output)
    inherited = {warning for profile in profiles for warning in profile.run.warnings}
    warn(warning for warning in merged.run.warnings if warning not in inherited)
    samples = counted(int(merged.samples["count"].sum()), "sample")
    say(f"wrote {output} ({samples})")
