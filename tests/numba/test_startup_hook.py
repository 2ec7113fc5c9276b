"""Python starts as it would without the hook."""

import os
import sys

import pytest

from tests.support import machine
from tests.support.recording import run_plainly
from truestack.runtimes.launch import Launch

STATE = """
import sys
print(sys.path, sorted(sys.modules), sorted(sys.path_importer_cache))
print(getattr(sys.modules.get("sitecustomize"), "__file__", None))
"""


def with_and_without(python, program, folder, *path):
    plain = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, path))}
    hooked = Launch(folder / "absent").environment(python, plain, pytest.fail)
    results = [run_plainly(python, "-c", program, env=env, cwd=folder) for env in (hooked, plain)]
    return [(result.returncode, result.stdout, result.stderr) for result in results]


@pytest.mark.parametrize("version", [None, "3.12", "3.15"])
@pytest.mark.parametrize("own", [None, "print('mine')", "import not_there"])
def test_paths_modules_and_the_users_sitecustomize_are_untouched(tmp_path, version, own):
    python = machine.python(version) if version else sys.executable
    if own:
        (tmp_path / "sitecustomize.py").write_text(own)
    hooked, plain = with_and_without(python, STATE, tmp_path, *([tmp_path] if own else []))
    assert hooked == plain


def test_the_program_keeps_its_own_package_named_truestack(folder):
    (folder / "truestack.py").write_text("MINE = True")
    program = (
        "import sys, truestack, llvmlite.binding as binding, llvmlite\n"
        "print(sys.modules['truestack'].MINE, [m for m in sys.modules if 'truestack' in m])\n"
        "print(type(binding.__loader__), type(binding.__spec__.loader))\n"
        "print(hasattr(llvmlite, '_truestack_session'), file=sys.stderr)"
    )
    hooked, plain = with_and_without(sys.executable, program, folder)
    assert hooked == (0, plain[1], "True\n")


def test_another_package_named_numba_runs_as_it_would(tmp_path):
    (tmp_path / "numba.py").write_text("")
    program = "import sys; sys.modules['llvmlite'] = None; import numba; print('ran')"
    assert with_and_without(sys.executable, program, tmp_path) == [(0, "ran\n", "")] * 2
