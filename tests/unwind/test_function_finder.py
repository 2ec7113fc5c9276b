"""Functions found in stripped code, against the symbols that the linker knew."""

import subprocess
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from tests.support import machine
from truestack.arch import AARCH64, X86_64
from truestack.unwind.frame_flow import FlowRules
from truestack.unwind.function_finder import FunctionFinder

# Each inner function is referred to in one way only, and follows a call that never returns.
SOURCE = """
#define INNER static __attribute__((noipa))
#define BODY(n) { volatile char room[16 * n]; room[0] = other(x); if (room[0]) stop(); return n; }
int other(int), (*volatile kept)(int);
_Noreturn void stop(void);
INNER int called(int x) BODY(1)
INNER int jumped_to(int x) BODY(2)
INNER int taken(int x) BODY(3)
INNER int in_data(int x) BODY(4)
int (*table[])(int) = {in_data};
int calls(int x) { return called(x) + 1; }
int jumps(int x) { return jumped_to(x + 1); }
int takes(int x) { kept = taken; return x; }
"""


def functions_and_finder(arch, path):
    with open(path, "rb") as file:
        elf = ELFFile(file)
        text = elf.get_section_by_name(".text")
        code, base = text.data(), text["sh_addr"]
        symbols = [
            symbol
            for symbol in elf.get_section_by_name(".symtab").iter_symbols()
            if symbol["st_info"]["type"] == "STT_FUNC"
            and 0 <= symbol["st_value"] - base < len(code)
        ]
        pointers = [r["r_addend"] for r in elf.get_section_by_name(".rela.dyn").iter_relocations()]
    exported = [s["st_value"] for s in symbols if s["st_info"]["bind"] != "STB_LOCAL"]
    return symbols, FunctionFinder(arch, code, base, exported, pointers), code, base


@pytest.mark.parametrize(("arch", "name"), [(X86_64, "x86_64"), (AARCH64, "aarch64")])
def test_each_way_of_reaching_a_function_finds_it(arch, name, tmp_path):
    options = ["-O2", "-shared", "-fPIC", "-nostdlib", "-fno-toplevel-reorder"]
    options += ["-fno-reorder-blocks-and-partition", "-xc", "-", "-o", tmp_path / "lib.so"]
    compiler = machine.program(f"{name}-linux-gnu-gcc")
    subprocess.run([compiler, *options], input=SOURCE, text=True, check=True)
    symbols, finder, _, _ = functions_and_finder(arch, tmp_path / "lib.so")
    assert len(symbols) == 7
    for symbol in symbols:
        found = finder.at(symbol["st_value"] + symbol["st_size"] - 1)
        assert (found.start, found.is_entered) == (symbol["st_value"], True), symbol.name


def test_all_of_musl_gets_the_frames_that_its_symbols_would_give(tmp_path):
    machine.program("musl-gcc")
    (archive,) = Path("/usr/lib").glob("*-linux-musl/libc.a")
    arch = X86_64 if "x86_64" in str(archive) else AARCH64
    whole = ["-Wl,--whole-archive", archive, "-Wl,--no-whole-archive", "-lgcc"]
    # As in musl's own build, what nothing refers to is left out.
    options = ["-shared", "-nostdlib", "-Wl,--gc-sections,-Bsymbolic", "-o", tmp_path / "libc.so"]
    subprocess.run([machine.program("gcc"), *options, *whole], check=True)
    symbols, finder, code, base = functions_and_finder(arch, tmp_path / "libc.so")

    def rules(start, size):
        return FlowRules(arch, code[start - base :][:size], keeps_frame_pointer=False)

    same, unknown, wrong = 0, 0, []
    for symbol in symbols:
        start = symbol["st_value"]
        if symbol["st_info"]["bind"] != "STB_LOCAL" or ".cold" in symbol.name:
            continue
        for offset, true in rules(start, symbol["st_size"]).table():
            if true is None or true.inferred:
                continue
            found = finder.at(start + offset)
            state = rules(found.start, found.size).state_at(start + offset - found.start)
            if not found.is_entered or state is None or state.inferred:
                unknown += 1
            elif state == true:
                same += 1
            else:
                wrong.append((symbol.name, offset, state, true))
    assert wrong == []
    assert same > 2000
    assert unknown < same / 100
