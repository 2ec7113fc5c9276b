"""Builds the sanitized copy, and runs each target in a process of its own."""

import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import click

from fuzz import catalog, sanitized

_HANG_SECONDS = 20
_MOST_MEMORY_MB = 2048
_LARGEST_ALLOCATION_MB = 512
_LONGEST_INPUT = 1 << 16
_SHOWN_LINES = 50
_NAMES = {catalog.short_name(name): name for name in catalog.TARGETS}
_FILE = click.Path(exists=True, dir_okay=False, resolve_path=True)


@click.command()
@click.argument("targets", nargs=-1, type=click.Choice(list(_NAMES)), metavar="[TARGET]...")
@click.option("--seconds", type=click.IntRange(1), default=60, help="For each target: 60.")
@click.option("--seed", type=click.IntRange(1), default=1, help="Of the mutations: 1.")
@click.option("--replay", type=_FILE, help="Run only this input, as saved by a failure.")
@click.option(
    "--folder",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    default=sanitized.ROOT / "build" / "fuzz",
    help="For the build, the logs and the failing inputs: build/fuzz.",
)
def main(
    targets: tuple[str, ...], seconds: int, seed: int, replay: str | None, folder: Path
) -> None:
    """Fuzz the TARGETs, or all that fuzz/catalog.py lists.

    A crash, a hang, a huge allocation or any exception but a TruestackError is a failure.
    """
    if find_spec("atheris") is None:
        raise click.ClickException("fuzzing needs atheris, which needs x86-64 and Python < 3.14")
    sanitized.build(folder / "package")
    (folder / "failures").mkdir(exist_ok=True)
    inputs = [replay] if replay else [f"-seed={seed}", f"-max_total_time={seconds}", "corpus"]
    failed = [name for name in targets or _NAMES if not _passes(name, inputs, folder)]
    if failed:
        raise click.ClickException(f"{', '.join(failed)} failed; see {folder / 'failures'}")


def _passes(name: str, inputs: list[str], folder: Path) -> bool:
    work, log = folder / "work" / name, folder / f"{name}.log"
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir(parents=True)
    env = os.environ | sanitized.environment(folder / "package", _LARGEST_ALLOCATION_MB)
    env |= {"XDG_CACHE_HOME": str(work), "PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"}
    # Where side files are looked for, and inject writes beside them.
    env |= {"TMPDIR": str(work), "JITDUMPDIR": str(work)}
    if _NAMES[name].startswith("core."):
        # Slow, but the sanitizer cannot see into Python's own pools.
        env["PYTHONMALLOC"] = "malloc"
    command = [
        *(sys.executable, "-m", "fuzz.worker", _NAMES[name]),
        *(f"-timeout={_HANG_SECONDS}", f"-rss_limit_mb={_MOST_MEMORY_MB}"),
        *(f"-max_len={_LONGEST_INPUT}", f"-artifact_prefix={folder}/failures/{name}-"),
        *("-print_final_stats=1", *inputs),
    ]
    with log.open("wb") as out:
        status = subprocess.call(command, cwd=work, env=env, stdout=out, stderr=out)
    text = log.read_text(errors="replace")
    runs = re.search(r"number_of_executed_units: (\d+)", text)
    print(f"{name:15} {int(runs[1]) if runs else 0:>10,} runs  {'FAILED' if status else 'ok'}")
    if status:
        told = [line for line in text.splitlines() if not re.match(r"#\d+\t|INFO: |stat::", line)]
        print("\n".join(told[-_SHOWN_LINES:]))
    sys.stdout.flush()
    return not status


main(prog_name="python -m fuzz")
