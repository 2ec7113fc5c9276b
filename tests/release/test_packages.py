"""What the packages and archives hold, and each way of installing them."""

import json
import os
import re
import shutil
import subprocess
import tarfile

import pytest

from tests.release.packages import CPU, NPM_INSTALL, archive, npm_packages
from tests.support import machine
from truestack import __version__

pytestmark = pytest.mark.exhaustive

IMPORT_ALL = """
import importlib, pkgutil, truestack
# These run inside programs, need what no bundle has, or are commands.
apart = (".agents.", ".emit.llvm", "spark", "__main__")
for module in pkgutil.walk_packages(truestack.__path__, "truestack."):
    if not any(part in module.name for part in apart):
        importlib.import_module(module.name)
import duckdb, ijson.backends.yajl2_c, obstore, symbolic.symcache
duckdb.sql("select 1").fetchall()
print(open("/proc/self/maps").read())
"""


def run(*command, status=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == status, done.stderr
    return done


def npm(folder, *arguments):
    run(machine.program("npm"), *NPM_INSTALL, "--cache", folder / "cache", *arguments, cwd=folder)


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)  # pytest would keep hundreds of megabytes


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Where the archive is unpacked."""
    home = tmp_path_factory.mktemp("archive") / "a:b;c $d é"
    home.mkdir()
    run("tar", "-xf", archive(), "-C", home)
    yield home
    shutil.rmtree(home)


@pytest.mark.parametrize(("cpu", "elf_machine"), [("x64", 62), ("arm64", 183)])
def test_a_bundle_is_small_licensed_and_for_one_machine(cpu, elf_machine):
    path = archive(cpu=cpu)
    assert path.stat().st_size < 70e6
    machines, names = set(), set()
    with tarfile.open(path) as packed:
        for entry in packed:
            assert entry.isfile() or entry.isdir(), "npm drops links"
            names.add(entry.name.removeprefix("truestack/"))
            if entry.name == "truestack/package.json":
                manifest = json.load(packed.extractfile(entry))
            elif entry.isfile() and (head := packed.extractfile(entry).read(20))[:4] == b"\x7fELF":
                machines.add(head[18])
    assert machines == {elf_machine}
    assert (manifest["os"], manifest["cpu"]) == (["linux"], [cpu])
    assert not {"scripts", "libc"} & manifest.keys()
    for part in ("libc6/copyright", "python3.11-minimal/copyright", "symbolic/LICENSE", "numpy"):
        assert f"licenses/{part}" in names


def test_the_archives_work_from_any_folder_and_take_nothing_from_the_system(home, folder):
    (link := folder / "link").symlink_to(home / "truestack/bin/truestack")
    # In /tmp, another user could have put one there.
    run("tar", "-xf", archive("truestack-fleet"), "-C", home)
    refusal = run(link, "sql", folder, "select 1", status=1).stderr
    assert f"unpack the archive truestack-fleet-{__version__} in {home}/truestack" in refusal
    (home / "truestack-fleet").rename(home / "truestack/truestack-fleet")
    (python,) = (home / "truestack/bin").glob("python*[0-9]")
    maps = run(python, "-c", IMPORT_ALL, env={}).stdout.splitlines()
    code = {line.split(maxsplit=5)[-1] for line in maps if " r-xp " in line and "/" in line}
    assert len(code) > 30
    assert [path for path in code if not path.startswith(str(home))] == []
    crates = (home / "truestack/truestack-fleet/licenses/obstore/COMPONENTS").read_text()
    assert re.search(r"^object_store \S+\n    Licence: .*Apache-2.0", crates, re.MULTILINE)


def test_without_node_the_demo_profiles_its_jit_in_the_bundles_python(home, folder):
    environment = os.environ | {"PATH": str(folder)}
    summary = run(home / "truestack/bin/truestack", "demo", cwd=folder, env=environment).stdout
    assert re.search(r"Own code\n(.+\n)*.* total .*program\.expr", summary)
    # The launcher is, but no remedy for that applies to the Python that it becomes.
    assert "linked statically" not in summary


def test_a_global_installation_watches_once_it_has_the_further_package(folder):
    npm(folder, "--global", "--prefix", folder, *npm_packages())
    program = (machine.node(), os.path.join(os.path.dirname(__file__), "program.js"), "0.5")
    # With V8's log, the names outlast a program that ends before its memory is read.
    options = ("--to", folder / "windows", "--rate", "999", "--deopts")
    watch = (folder / "bin/truestack", "watch", *options, "--", *program)
    environment = os.environ | {"XDG_STATE_HOME": str(folder)}
    assert "the npm package truestack-fleet" in run(*watch, status=125, env=environment).stderr
    npm(folder, "--global", "--prefix", folder, *npm_packages("truestack-fleet"))
    run(*watch, env=environment)
    assert "inner" in run(folder / "bin/truestack", "report", folder / "windows").stdout


def test_without_its_machines_package_the_command_says_so(folder):
    (folder / "package.json").write_text("{}")
    npm(folder, npm_packages()[0])
    manifest = json.loads((folder / "node_modules/truestack/package.json").read_text())
    assert "scripts" not in manifest
    said = run(folder / "node_modules/.bin/truestack", "--help", status=125).stderr
    assert f"the package truestack-linux-{CPU} {__version__} is missing" in said
