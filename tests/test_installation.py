"""truestack must work where a user installs it: what `make dist` built, away from this checkout."""

import json
import os
import platform
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from release.pins import EXTRAS, PINS
from release.workshop import CACHE, MACHINES
from tests.support import dist, dumps, machine

PYTHONS = ("3.11", "3.12", "3.13", "3.14", "3.15")
UV = (sys.executable, "-m", "uv", "--quiet", "--no-config", "--no-python-downloads")
# Or each run would download it all again, since the tests' XDG_CACHE_HOME is new.
UV += (f"--cache-dir={CACHE / 'uv'}",)
PROJECT = Path(__file__).parents[1] / "pyproject.toml"
NUMBA_PROGRAMS = Path(__file__).parent / "numba" / "programs"
PROGRAM = """
function spin() {
  const start = process.cpuUsage();
  while (process.cpuUsage(start).user < 3e5) for (let i = 0; i < 1e6; i++);
}
spin();
"""
# The agents are no Python modules, and Spark is an extra of its own.
IMPORT_ALL = """
import importlib, pkgutil, truestack
for module in pkgutil.walk_packages(truestack.__path__, "truestack."):
    if not module.name.endswith(("__main__", ".preload", "_agent", "with_spark")):
        importlib.import_module(module.name)
"""


def run(*command, status=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def wheel(architecture=None):
    return dist.built(f"truestack-*_{architecture or platform.machine()}.whl")


def python(version):
    if version != "3.11":
        return machine.python(version)
    if sys.version_info[:2] != (3, 11):
        pytest.skip("the tests do not run on Python 3.11")
    return sys.executable


def direct_requirements():
    project = tomllib.loads(PROJECT.read_text())["project"]
    optional = [line for extra in EXTRAS for line in project["optional-dependencies"][extra]]
    requirements = map(Requirement, project["dependencies"] + optional)
    return {canonicalize_name(requirement.name): requirement for requirement in requirements}


def lower_bounds():
    return {
        name: Version(bound.version)
        for name, requirement in direct_requirements().items()
        for bound in requirement.specifier
        if bound.operator == ">="
    }


def pins():
    return [Requirement(line) for line in PINS.read_text().splitlines() if line[0] != "#"]


class Installation:
    """A new environment with only what `requirements` bring, all of it from wheels."""

    def __init__(self, folder, version, *requirements):
        self.folder = folder
        # LD_PRELOAD cannot hold a path with a space.
        environment = folder / "an environment"
        self.python = environment / "bin" / "python"
        run(*UV, "venv", "--python", python(version), environment)
        run(*UV, "pip", "install", "--python", self.python, "--no-build", *requirements)

    def versions(self):
        listed = run(*UV, "pip", "list", "--python", self.python, "--format=json").stdout
        return {
            canonicalize_name(row["name"]): Version(row["version"]) for row in json.loads(listed)
        }

    def truestack(self, *arguments, status=0):
        clean = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        command = self.python.with_name("truestack")
        return run(command, *arguments, status=status, cwd=self.folder, env=clean)

    def assert_records_and_exports(self):
        self.truestack("record", "--", machine.node(), "-e", PROGRAM)
        report = json.loads(self.truestack("report", "profile.truestack", "--json").stdout)
        assert "spin" in [function["name"] for function in report["functions"]]
        for name in ("html", "pprof"):
            self.truestack("export", "profile.truestack", "-f", name, "-o", name)
            assert (self.folder / name).stat().st_size


def test_each_dependency_is_pinned_within_its_bounds():
    for name, requirement in direct_requirements().items():
        versions = [each.version for pin in pins() if pin.name == name for each in pin.specifier]
        assert versions, f"{name} has no pin: run python -m release.pins"
        assert list(requirement.specifier.filter(versions)) == versions, name


@pytest.mark.parametrize("version", PYTHONS)
def test_one_wheel_serves_every_python(version, tmp_path):
    installation = Installation(tmp_path, version, wheel(), f"--constraint={PINS}")
    installation.assert_records_and_exports()
    if version == PYTHONS[-1]:
        installation.truestack("demo")


# The oldest releases have wheels only for the oldest Python, and others break only on the newest.
@pytest.mark.parametrize("version", [PYTHONS[0], PYTHONS[-1]])
def test_the_lowest_versions_that_are_allowed_work(version, tmp_path):
    # Given by the wheel alone, the dependencies would not count as direct ones.
    lowest = ("--resolution=lowest-direct", "-r", PROJECT, "--extra=fleet", "--extra=numba")
    # Each Numba has its own llvmlite.
    unpinned = {*direct_requirements(), "llvmlite"}
    others = tmp_path / "pins.txt"
    others.write_text("".join(f"{pin}\n" for pin in pins() if pin.name not in unpinned))
    installation = Installation(tmp_path, version, wheel(), *lowest, f"--constraint={others}")
    if version == PYTHONS[0]:
        assert installation.versions().items() >= lower_bounds().items()
    run(installation.python, "-I", "-c", IMPORT_ALL)
    installation.assert_records_and_exports()

    (tmp_path / "jit.dump").write_bytes(dumps.header() + dumps.function("f", 0x1000, 1))
    assert "push" in installation.truestack("dump", "jit.dump").stdout
    refused = installation.truestack("diff", "a", "b", "--fail-above", "much", status=2)
    assert "no percentage" in refused.stderr

    watch = ("watch", "--to", "windows", "--spool", "spool", "--rate", "999")
    installation.truestack(*watch, "--", machine.node(), "-e", PROGRAM)
    query = "SELECT count(*) AS found FROM samples WHERE metric = 'cpu'"
    answer = installation.truestack("sql", "windows", query, "--json")
    assert json.loads(answer.stdout)[0]["found"]
    assert not answer.stderr

    programs = shutil.copytree(NUMBA_PROGRAMS, tmp_path / "programs")
    installation.truestack("record", "--", installation.python, programs / "nested.py", "0.3")
    rows = installation.truestack("export", "profile.truestack", "-f", "jsonl", "-o", "-")
    paths = {
        tuple(frame["name"] for frame in json.loads(row)["frames"] if frame["kind"] == "python")
        for row in rows.stdout.splitlines()
    }
    assert ("outer", "middle", "inner") in {path[-3:] for path in paths}


@pytest.mark.parametrize("architecture", MACHINES)
def test_no_dependency_needs_a_compiler(architecture):
    requirement = f"truestack[fleet,numba] @ {wheel(architecture).as_uri()}"
    target = ("--python-platform", f"{architecture}-manylinux_2_28", "--no-build", "-c", PINS)
    for version in PYTHONS:
        resolve = ("pip", "compile", "--python", sys.executable, "--python-version", version, "-")
        assert "symbolic==" in run(*UV, *resolve, *target, input=requirement).stdout


def test_a_free_threaded_python_is_refused_with_the_remedy(tmp_path):
    found = machine.installed("python3.14t/bin/python3.14t")
    if not found:
        pytest.skip("CPython 3.14t is not in TRUESTACK_TOOLS")
    run(found[0], "-m", "venv", tmp_path)
    done = run(tmp_path / "bin" / "pip", "install", dist.sdist(), status=1)
    assert "truestack cannot be installed into a free-threaded Python" in done.stderr
    assert "Traceback" not in done.stderr
