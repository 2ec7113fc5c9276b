"""truestack must work where a user installs it, away from this checkout."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support import machine

ROOT = Path(__file__).parents[1]
PROGRAM = "function spin() { for (let i = 0; i < 3e8; i++); } spin()"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the sources as they are now, without anything that was built."""
    git, copy = machine.program("git"), tmp_path_factory.mktemp("repository")
    built = shutil.ignore_patterns("*.so", "__pycache__", "*.egg-info")
    shutil.copytree(ROOT / "src", copy / "src", ignore=built)
    for name in ("pyproject.toml", "setup.py", "MANIFEST.in", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for arguments in (("init", "-q"), ("add", "."), (*identity, "commit", "-qm", "Copy")):
        run(git, *arguments, cwd=copy)
    return copy


def install_and_use(python, requirement, folder):
    # LD_PRELOAD cannot hold a path with a space.
    environment = folder / "an environment"
    run(python, "-m", "venv", environment)
    run(environment / "bin" / "python", "-m", "pip", "install", "-q", requirement)
    truestack = environment / "bin" / "truestack"
    run(truestack, "record", "--", machine.node(), "-e", PROGRAM, cwd=folder)
    report = json.loads(run(truestack, "report", "profile.truestack", "--json", cwd=folder))
    assert "spin" in [function["name"] for function in report["functions"]]
    for name in ("html", "pprof"):
        run(truestack, "export", "profile.truestack", "-f", name, "-o", name, cwd=folder)
    run(truestack, "demo", cwd=folder)


def test_one_wheel_built_from_the_sdist_serves_a_later_python(repository, tmp_path):
    run(sys.executable, "-m", "build", "--outdir", tmp_path, repository)
    (wheel,) = tmp_path.glob("*-cp311-abi3-*.whl")
    compiled = [name for name in zipfile.ZipFile(wheel).namelist() if name.endswith(".so")]
    assert compiled
    assert all(name.endswith(".abi3.so") for name in compiled)
    later = machine.installed("python3.14/bin/python3.14")
    install_and_use(later[0] if later else sys.executable, wheel, tmp_path)


def test_from_a_git_url(repository, tmp_path):
    install_and_use(sys.executable, f"git+{repository.as_uri()}", tmp_path)
