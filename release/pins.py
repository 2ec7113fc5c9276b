"""python -m release.pins: moves pins.txt to the newest versions that pyproject.toml allows.

The bundles hold the pinned versions, and the tests of installing use them. So the same commit gives
the same packages, whatever has been published since.
"""

import sys
from pathlib import Path

from release.workshop import ROOT, ReleaseError, run

PINS = Path(__file__).with_suffix(".txt")
EXTRAS = ("fleet", "numba")


def _newest() -> str:
    resolve = (sys.executable, "-m", "uv", "--no-config", "pip", "compile", ROOT / "pyproject.toml")
    every_python = ("--universal", "--python-version=3.11", "--no-build")
    extras = (f"--extra={extra}" for extra in EXTRAS)
    return run(*resolve, *every_python, *extras, "--refresh", "--no-header", "--no-annotate")


if __name__ == "__main__":
    try:
        PINS.write_text(f"# Written by `python -m release.pins`.\n{_newest()}")
    except ReleaseError as error:
        sys.exit(f"Cannot pin the dependencies: {error}")
