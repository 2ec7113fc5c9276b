"""truestack's wheel and those that it depends on, for a machine that need not be this one."""

import shutil
import sys
from importlib import metadata
from pathlib import Path

from release.bundle.interpreter import GLIBC_MINOR, PYTHON_VERSION
from release.pins import PINS
from release.workshop import run

# For those who develop against a package, or test it.
_LEFT_OUT = (
    "bin",
    "numpy/**/tests",
    "numpy/_core/include",
    "numpy/distutils",
    "numpy/f2py",
    "capstone/include",
    "**/*.a",
    "**/*.pyi",
)
# Only parts of rich that truestack does not use need these, and npm is slow with many files.
_UNUSED = ("markdown_it", "mdurl", "pygments")
# Most of its size is debug information. Others are stripped, or patched so that strip breaks them.
_UNSTRIPPED = "symbolic/*.so"


def install(wheel: Path, machine: str, python: Path, ours: Path, further: Path) -> None:
    """`further` gets what only the fleet extra needs. `python` is like the one that will run it."""
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, GLIBC_MINOR + 1))]
    pip = [sys.executable, "-m", "pip", "--python", str(python), "--disable-pip-version-check"]
    pip += ["install", f"--constraint={PINS}"]
    pip += ["--no-compile", "--only-binary=:all:", f"--python-version={PYTHON_VERSION}"]
    pip += [f"--platform={tag}_{machine}" for tag in reversed(tags)]
    run(*pip, "--target", ours, wheel)
    run(*pip, "--target", further, f"{wheel}[fleet]")
    for distribution in metadata.distributions(path=[str(ours)]):
        for top in {file.parts[0] for file in distribution.files or ()} - {".."}:
            _remove(further / top)
    for folder in (ours, further):
        # direct_url.json names the builder's folder.
        for pattern in (
            *_LEFT_OUT,
            *(f"{name}*" for name in _UNUSED),
            "*.dist-info/direct_url.json",
        ):
            for path in list(folder.glob(pattern)):
                _remove(path)
    run(f"{machine}-linux-gnu-strip", *ours.glob(_UNSTRIPPED))


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
