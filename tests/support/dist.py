"""What `make dist` has built. Tests take it from there, and compile nothing again."""

from pathlib import Path

import pytest

from truestack import __version__

DIST = Path(__file__).parents[2] / "dist"


def built(pattern):
    found = sorted(DIST.glob(pattern))
    if not found:
        pytest.skip(f"dist/ has no {pattern}: run make dist")
    (only,) = found
    return only


def sdist():
    return built(f"truestack-{__version__}.tar.gz")
