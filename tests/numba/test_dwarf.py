"""Our reading of a compiler's DWARF, against binutils' addr2line."""

import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.machine import program
from truestack.emit.llvm.object_code import SourceTable
from truestack.errors import FormatError
from truestack.formats.dwarf_scopes import read_debug_info
from truestack.formats.elf_object import PlacedObject

SOURCE = """
extern int outside(int);
static inline int leaf(int x) {
  return outside(x) * 3;
}
static inline int branch(int x) {
  int sum = 0;
  for (int i = 0; i < x; i++)
    sum += i & 1 ? leaf(i) : leaf(sum) + 1;
  return sum;
}
int trunk(int x) {
  int first = branch(x);
  return first + leaf(first);
}
"""
# Where the test pretends that the code was loaded.
BASE = 0x7F0000001000


def compile_object(folder, compiler, version):
    (folder / "tree.c").write_text(SOURCE)
    command = [program(compiler), "-O2", f"-gdwarf-{version}", "-c", "tree.c"]
    subprocess.run(command, cwd=folder, check=True)
    elf = PlacedObject(Path(folder, "tree.o").read_bytes())
    elf.sections[:] = [s._replace(address=BASE) if s.name == ".text" else s for s in elf.sections]
    return elf


@pytest.mark.parametrize("version", [3, 4])
@pytest.mark.parametrize("prefix", ["", "aarch64-linux-gnu-"])
def test_every_address_has_addr2lines_stack(tmp_path, prefix, version):
    elf = compile_object(tmp_path, f"{prefix}gcc", version)
    (trunk,) = elf.functions()
    function, rows = SourceTable(read_debug_info(elf.relocated)).describe(BASE, trunk.size)
    assert (function.script.name, function.line) == (str(tmp_path / "tree.c"), 12)
    offsets = range(0, trunk.size, 4 if prefix else 1)
    command = [program(f"{prefix}addr2line"), "-afis", "-e", "tree.o", *map(hex, offsets)]
    answers = subprocess.check_output(command, cwd=tmp_path, text=True).split("0x")[1:]
    depths = set()
    for offset, answer in zip(offsets, answers, strict=True):
        position, ours = [place for start, place in rows if start <= offset][-1], []
        while position:
            ours += [position.function.name, f"tree.c:{position.line}"]
            position = position.inlined_at
        assert ours == [line.split()[0] for line in answer.splitlines()[1:]]
        depths.add(len(ours) // 2)
    assert depths == {1, 2, 3}


def test_version_5_is_refused_by_name(tmp_path):
    with pytest.raises(FormatError, match="versions 2 to 4"):
        read_debug_info(compile_object(tmp_path, "gcc", 5).relocated)


@pytest.fixture(scope="module")
def sections(tmp_path_factory):
    elf = compile_object(tmp_path_factory.mktemp("dwarf"), "gcc", 4)
    names = ("info", "abbrev", "line", "str", "ranges")
    return {f".debug_{name}": elf.relocated(f".debug_{name}") for name in names}


@given(data=st.data())
def test_damage_is_a_format_error_or_goes_unnoticed(sections, data):
    name = data.draw(st.sampled_from(sorted(sections)))
    damaged = bytearray(sections[name])
    damaged[data.draw(st.integers(0, len(damaged) - 1))] = data.draw(st.integers(0, 255))
    try:
        info = read_debug_info((sections | {name: bytes(damaged)}).get)
    except FormatError:
        return
    assert all(each.caller is None or each.caller < at for at, each in enumerate(info.scopes))
