"""The folders and tools that every part of a release uses."""

import hashlib
import os
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
DIST = ROOT / "dist"
# Kept between runs, and safe to delete.
CACHE = Path(os.environ.get("TRUESTACK_TOOLS") or ROOT / "build").absolute() / "release"
MACHINES = ("x86_64", "aarch64")
_CONDA_PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}


class ReleaseError(Exception):
    """Says what is missing or what failed. It is shown without a traceback."""


def run(*command: str | Path, **options: Any) -> str:
    """The command's standard output. All that it printed is shown only if it fails."""
    words = list(map(str, command))
    try:
        done = subprocess.run(words, capture_output=True, text=True, check=False, **options)
    except FileNotFoundError as error:
        raise ReleaseError(f"{error.filename} is missing; see CONTRIBUTING.md") from None
    if done.returncode:
        raise ReleaseError(f"{shlex.join(words)} failed:\n{done.stdout}{done.stderr}")
    return str(done.stdout)


def conda_prefix(name: str, machine: str, *specs: str) -> Path:
    """A folder with these packages of conda-forge for that machine, which need not be this one."""
    digest = hashlib.sha256(" ".join(specs).encode()).hexdigest()[:8]
    prefix = CACHE / f"{name}-{machine}-{digest}"
    whole = prefix / "conda-meta" / "whole"
    if not whole.exists():
        shutil.rmtree(prefix, ignore_errors=True)
        source = ("--platform", _CONDA_PLATFORMS[machine], "--override-channels", "-cconda-forge")
        run("micromamba", "create", "--quiet", "--yes", "--prefix", prefix, *source, *specs)
        whole.touch()
    return prefix
