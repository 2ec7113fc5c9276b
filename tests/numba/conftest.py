import importlib.util
import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def new_folder(tmp_path_factory):
    """Makes a copy of the programs, as Numba keeps its cache beside them."""
    if importlib.util.find_spec("numba") is None:
        pytest.skip("Numba is not installed")

    def copy():
        folder = tmp_path_factory.mktemp("numba") / "with space é"
        leave_out = shutil.ignore_patterns("__pycache__")
        return shutil.copytree(Path(__file__).parent / "programs", folder, ignore=leave_out)

    return copy


@pytest.fixture
def folder(new_folder):
    return new_folder()
