"""The sdist, and from it a wheel for each machine."""

import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from release import toolchain
from release.workshop import DIST, ROOT, ReleaseError, run

_SOURCES = ("LICENSE", "MANIFEST.in", "README.md", "pyproject.toml", "setup.py")


def build(machines: Sequence[str]) -> None:
    compilers = {machine: toolchain.variables(machine) for machine in machines}
    with tempfile.TemporaryDirectory(prefix="truestack-wheels-") as folder:
        work = Path(folder)
        sdist = _build("sdist", _copy_of_sources(work / "sources"), {})
        run("tar", "-xf", sdist, "-C", work)
        tree = work / sdist.name.removesuffix(".tar.gz")
        archives = set(DIST.glob("truestack-*-linux-*.tar.gz"))
        _replace(set(DIST.glob("truestack-*.tar.gz")) - archives, sdist)
        toolchain.copy_python_headers(tree)
        # One tree for all, so that Cython runs once.
        for machine, variables in compilers.items():
            _replace(set(DIST.glob(_wheel_pattern(machine))), _build("wheel", tree, variables))


def wheel_of(machine: str) -> Path:
    for wheel in DIST.glob(_wheel_pattern(machine)):
        return wheel
    raise ReleaseError(f"dist/ has no wheel for {machine}; run `python -m release wheels`")


def _wheel_pattern(machine: str) -> str:
    return f"truestack-*_{machine}.whl"


def _copy_of_sources(copy: Path) -> Path:
    """Without what an earlier build left, which setuptools would take along."""
    built = shutil.ignore_patterns("*.so", "__pycache__", "*.egg-info")
    shutil.copytree(ROOT / "src", copy / "src", ignore=built)
    for name in _SOURCES:
        shutil.copy(ROOT / name, copy)
    return copy


def _build(kind: str, tree: Path, variables: dict[str, str]) -> Path:
    command = (sys.executable, "-m", "build", f"--{kind}", "--no-isolation", "--outdir", "made")
    run(*command, cwd=tree, env=os.environ | variables)
    (made,) = (tree / "made").iterdir()
    return made


def _replace(earlier: set[Path], made: Path) -> None:
    """Moves a file into dist/, in the place of those of any version."""
    partial = Path(shutil.move(made, DIST / f".{made.name}.partial"))
    for path in earlier:
        path.unlink()
    partial.rename(DIST / made.name)
