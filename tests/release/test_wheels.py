"""What is in the wheels and the sdist, by auditwheel's word and by readelf's."""

import re
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

import pytest

from release.workshop import CACHE, MACHINES, ROOT
from tests.support import dist, machine

AGENTS = {"truestack/agents/preload.abi3.so", "truestack/agents/jvm_agent.abi3.so"}
READELF_NAMES = {"x86_64": "Advanced Micro Devices X86-64", "aarch64": "AArch64"}

pytestmark = pytest.mark.parametrize("architecture", MACHINES)


def wheel(architecture):
    return dist.built(f"truestack-*-cp311-abi3-manylinux_2_28_{architecture}.whl")


def compiled(architecture):
    with zipfile.ZipFile(wheel(architecture)) as archive:
        found = {name: archive.read(name) for name in archive.namelist() if name.endswith(".so")}
    assert found.keys() > AGENTS
    return found


@pytest.mark.exhaustive
def test_auditwheel_accepts_it_for_glibc_2_28(architecture):
    command = (sys.executable, "-m", "auditwheel", "show", wheel(architecture))
    verdict = " ".join(subprocess.check_output(command, text=True).split())
    minor = re.search(rf'following platform tag: "manylinux_2_(\d+)_{architecture}"', verdict)
    assert minor, verdict
    assert int(minor[1]) <= 28


def test_it_holds_every_source_of_the_sdist_and_each_compiled_for_any_later_python(architecture):
    with tarfile.open(dist.sdist()) as sdist:
        files = [member.name.partition("/src/")[2] for member in sdist if member.isfile()]
    sources = {name for name in files if name.startswith("truestack/")}
    modules = {name.removesuffix("pyx") + "abi3.so" for name in sources if name.endswith(".pyx")}
    with zipfile.ZipFile(wheel(architecture)) as archive:
        held = {name for name in archive.namelist() if name.startswith("truestack/")}
    assert held == sources | modules | AGENTS


def test_it_needs_only_glibc_and_the_agents_not_even_that(architecture, tmp_path):
    readelf, file = machine.program("readelf"), tmp_path / "library"
    for name, content in compiled(architecture).items():
        file.write_bytes(content)
        listing = subprocess.check_output((readelf, "-hdW", "--dyn-syms", file), text=True)
        assert re.search(r"Machine: +(.*)", listing)[1] == READELF_NAMES[architecture], name
        assert not re.search(r"\((RPATH|RUNPATH)\)", listing), name
        needed = set(re.findall(r"\(NEEDED\).*\[(.*)\]", listing))
        imported = re.findall(r"GLOBAL +DEFAULT +UND (\S+)", listing)
        if name in AGENTS:
            assert (needed, imported) == (set(), []), name
        else:
            assert needed <= {"libc.so.6", "libm.so.6", "libpthread.so.0"}, name
            # auditwheel overlooks a function that the linker did not find, as it has no version.
            assert not [each for each in imported if not re.match(r"_?Py|.*@GLIBC_", each)], name


def test_no_folder_of_the_builder_is_named_in_it(architecture):
    building = Path(tempfile.gettempdir(), "truestack-wheels-")
    folders = {
        ROOT,
        CACHE,
        building,
        Path(sys.base_prefix, "lib"),
        Path(sys.base_prefix, "include"),
    }
    for name, content in compiled(architecture).items():
        assert not [folder for folder in folders if bytes(folder) in content], name
