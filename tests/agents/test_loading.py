"""The agents as files: what they import and export, and the tables that they share with others."""

import fnmatch
import re
import subprocess
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from tests.support import machine
from tests.support.machine import NODE_MAJORS
from truestack import agents
from truestack.runtimes.notices import Notice, explanation

ROOT = Path(__file__).parents[2]
NATIVE = ROOT / "src" / "truestack" / "agents" / "native"

LIST_VALUED_OPTIONS = """
const binding = require('internal/test/binding').internalBinding('options');
const { options, aliases } = (binding.getCLIOptionsInfo ?? binding.getCLIOptions)();
const { kBoolean, kNoOp, kV8Option } = binding.types;
const takesValue = (name) =>
  options.has(name) && ![kBoolean, kNoOp, kV8Option].includes(options.get(name).type);
for (const name of options.keys()) console.log(name, takesValue(name));
for (const [name, meaning] of aliases) if (takesValue(meaning.at(-1))) console.log(name, true);
"""


def dynamic_symbols(path):
    """The names that a library defines, and those that it imports."""
    with open(path, "rb") as file:
        symbols = list(ELFFile(file).get_section_by_name(".dynsym").iter_symbols())
    defined = {each.name for each in symbols if each["st_shndx"] != "SHN_UNDEF"}
    return defined - {""}, {each.name for each in symbols} - defined - {""}


def c_library(which):
    if which == "musl":
        machine.program("musl-gcc")
        return list(Path("/lib").glob("ld-musl-*"))
    found = machine.installed("glibc2.17/*/sysroot/lib64")
    (folder,) = found or [pytest.skip("glibc2.17 is not installed")]
    return [Path(folder, "libc.so.6"), *Path(folder).glob("ld-linux*")]


@pytest.mark.parametrize("libc", ["glibc 2.17", "musl"])
@pytest.mark.parametrize("library", agents.LIBRARY_NAMES)
def test_every_import_is_in_the_oldest_c_libraries(library, libc):
    offered = {name for path in c_library(libc) for name in dynamic_symbols(path)[0]}
    _, imported = dynamic_symbols(Path(agents.FOLDER, library))
    # Only the JVM's agent calls these, and a JVM always has the library of threads.
    threads = {"pthread_attr_getstack", "pthread_getattr_np"}
    assert len(imported) > 10
    assert imported - threads - offered == set()


@pytest.mark.parametrize("library", agents.LIBRARY_NAMES)
def test_no_library_version_or_symbol_is_required(library):
    with Path(agents.FOLDER, library).open("rb") as file:
        elf = ELFFile(file)
        tags = {tag.entry.d_tag for tag in elf.get_section_by_name(".dynamic").iter_tags()}
        symbols = elf.get_section_by_name(".dynsym").iter_symbols()
        imports = [each for each in symbols if each.name and each["st_shndx"] == "SHN_UNDEF"]
    assert "DT_HASH" in tags
    assert not tags & {"DT_NEEDED", "DT_VERNEED"}
    assert {each["st_info"]["bind"] for each in imports} == {"STB_WEAK"}


def test_the_manual_lists_every_function_and_flag():
    manual = (ROOT / "docs" / "inside.md").read_text()
    sources = "".join(path.read_text() for path in NATIVE.glob("*.c"))
    exported = set().union(
        *(dynamic_symbols(Path(agents.FOLDER, each))[0] for each in agents.LIBRARY_NAMES)
    )
    redirected = re.findall(r'redirect\(v8, "(\w+)"', sources)
    flags = re.findall(r'_flag\("(--[\w-]+)', sources)
    assert min(map(len, (exported, redirected, flags))) > 5
    names = exported - {"_end", "_edata", "__bss_start"} | {*redirected, *flags}
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_the_recorder_knows_every_notice_by_the_agents_number():
    header = (NATIVE / "notices.h").read_text()
    assert re.findall(r"^    (\w+),$", header, re.MULTILINE) == [
        *Notice.__members__,
        "NOTICE_COUNT",
    ]
    assert len({explanation(notice).code for notice in Notice}) == 1
    assert len({explanation(notice).arguments["cause"].code for notice in Notice}) == len(Notice)


@pytest.mark.parametrize("major", NODE_MAJORS)
def test_the_options_that_take_a_value_are_those_of_nodes_own_list(major):
    table = re.search(r"TAKE_VALUES\[\] =(.*?);", (NATIVE / "v8_options.c").read_text(), re.DOTALL)
    patterns = table[1].replace('"', "").split()
    command = [
        machine.node(major),
        "--no-warnings",
        "--expose-internals",
        "-e",
        LIST_VALUED_OPTIONS,
    ]
    rows = [
        line.rsplit(" ", 1) for line in subprocess.check_output(command, text=True).splitlines()
    ]
    expected = {name.lstrip("-"): flag == "true" for name, flag in rows if name.startswith("-")}
    # Aliases make the first take its code and give the second a value. V8 has the third in Node 20.
    expected |= {
        "print": True,
        "experimental-default-config-file": False,
        "stack-trace-limit": True,
    }
    ours = {name: any(fnmatch.fnmatchcase(name, each) for each in patterns) for name in expected}
    assert len(ours) > 100
    assert {name for name in ours if ours[name] != expected[name] and " " not in name} == set()
