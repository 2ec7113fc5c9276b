"""Finds what a test needs on this machine, or skips the test with the reason."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

import pytest

NODE_MAJORS = (20, 22, 24, 26)


def installed(pattern):
    """Matches under TRUESTACK_TOOLS, which holds a prefix for each tool: node24/bin/node."""
    folder = os.environ.get("TRUESTACK_TOOLS")
    return sorted(map(str, Path(folder).glob(pattern))) if folder else []


def program(name):
    found = shutil.which(name) or next(iter(installed(f"*/bin/{name}")), None)
    if found is None:
        pytest.skip(f"{name} is not installed")
    return found


@functools.cache
def node_major(path):
    version = subprocess.run([path, "--version"], capture_output=True, text=True, check=True)
    return int(version.stdout.lstrip("v").split(".")[0])


def node(major=None):
    if major is None:
        return program("node")
    for path in [*installed(f"node{major}/bin/node"), shutil.which("node")]:
        if path and node_major(path) == major:
            return path
    pytest.skip(f"Node {major} is not installed")


def python(version):
    for path in installed(f"python{version}/bin/python{version}"):
        return path
    pytest.skip(f"CPython {version} is not in TRUESTACK_TOOLS")


def npm_package(name):
    """The folder of a package from tests/package.json."""
    folder = Path(__file__).parents[1] / "node_modules" / name
    if not folder.is_dir():
        pytest.skip(f"{name} is not installed: run `npm install` in tests/")
    return folder


def corpus():
    folder = os.environ.get("TRUESTACK_CORPUS")
    if not folder:
        pytest.skip("TRUESTACK_CORPUS does not name a folder of public test files")
    return Path(folder)
