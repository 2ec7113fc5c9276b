"""The link register of a waiting thread is found from its stack, or not at all."""

import struct
import subprocess

import pytest
from elftools.elf.elffile import ELFFile

from tests.support import machine
from truestack.arch import AARCH64
from truestack.formats.elf import ElfFile
from truestack.pipeline.binary import Binary
from truestack.pipeline.lost_link import Links

# Without CFI, as in musl. `waits` has its return address 40 bytes above sp.
_SOURCE = """
leaf:       svc #0
in_call:    ret
other:      ret
waits:      paciasp
            stp x29, x30, [sp, #-16]!
            sub sp, sp, #32
            bl leaf
link:       add sp, sp, #32
            ldp x29, x30, [sp], #16
            autiasp
            ret
works:      stp x29, x30, [sp, #-16]!
            sub sp, sp, #32
            bl other
            add sp, sp, #32
            ldp x29, x30, [sp], #16
            ret
            .skip 1024
jumps:      b waits
            .skip 1024
            bl waits
direct:     bl jumps
by_jump:    bl works
unrelated:  blr x0
indirect:   ret
"""
_BASE, _SIGNATURE = 0x7F0000000000, 0x2A << 48


@pytest.fixture(scope="module")
def find(tmp_path_factory):
    """From labels by their distance above sp, to the label in the link register."""
    path = tmp_path_factory.mktemp("link") / "waits.so"
    compiler = machine.program("aarch64-linux-gnu-gcc")
    command = [compiler, "-shared", "-nostdlib", "-xassembler", "-", "-o", path]
    subprocess.run(command, input=_SOURCE, text=True, check=True)
    with path.open("rb") as file:
        symbols = ELFFile(file).get_section_by_name(".symtab").iter_symbols()
        labels = {each.name: each["st_value"] for each in symbols if each.name.isidentifier()}
    binary = Binary(AARCH64, ElfFile.open(str(path)), str(path), "/")

    def place(address):
        return (binary, address - _BASE) if 0 <= address - _BASE < 1 << 16 else None

    def found(held):
        words = [_SIGNATURE + _BASE + labels[held[x]] if x in held else 0 for x in range(0, 80, 8)]
        leaf, stack = (binary, labels["in_call"]), struct.pack("<10Q", *words)
        link = Links(AARCH64.address_mask).find(place, leaf, stack)
        return link and next(name for name, at in labels.items() if _BASE + at == link)

    return found


@pytest.mark.parametrize(
    "held", [{40: "direct"}, {40: "by_jump"}, {8: "unrelated", 16: "direct", 40: "direct"}]
)
def test_the_caller_is_known_by_its_own_return_address(find, held):
    assert find(held) == "link"


@pytest.mark.parametrize(
    "held", [{}, {8: "direct"}, {48: "direct"}, {40: "unrelated"}, {40: "indirect"}]
)
def test_any_other_return_address_proves_nothing(find, held):
    assert find(held) is None
