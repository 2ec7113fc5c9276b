import re
import struct
import subprocess
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from tests.support import machine
from truestack.runtimes.v8.deopt_reasons import explain, is_routine

OSR = "prepare for on stack replacement (OSR)"


def reasons_in(node):
    """V8's own tables of reasons, read from the binary that holds them."""
    node = Path(node).resolve()
    binary = next(node.parents[1].glob("lib/libnode.so*"), node)
    symbols = subprocess.run(
        [machine.program("nm"), "-S", "-p", binary], capture_output=True, text=True, check=True
    )
    tables = re.findall(r"^(\w+) (\w+) \w \w+kDeoptimizeReasonStrings$", symbols.stdout, re.M)
    if not symbols.stdout:
        pytest.skip(f"{binary} has no symbol table")
    assert tables
    with binary.open("rb") as file:
        elf = ELFFile(file)
        relocations = struct.iter_unpack("<QQq", elf.get_section_by_name(".rela.dyn").data())
        relocated = {offset: addend for offset, _, addend in relocations}

        def read(address, size):
            file.seek(next(elf.address_offsets(address)))
            return file.read(size)

        slots = [int(at, 16) + i for at, size in tables for i in range(0, int(size, 16), 8)]
        pointers = [relocated.get(at) or int.from_bytes(read(at, 8), "little") for at in slots]
        return {read(pointer, 200).partition(b"\0")[0].decode() for pointer in pointers}


@pytest.mark.parametrize("major", machine.NODE_MAJORS)
def test_every_reason_of_a_real_v8_has_words_of_its_own(major):
    reasons = reasons_in(machine.node(major))
    assert {"wrong map", OSR} < reasons
    general = {explain("eager", "new"), explain("eager", "Insufficient type feedback for new")}
    assert {reason for reason in reasons if explain("eager", reason) in general} == {"(unknown)"}


def test_without_a_reason_the_kind_explains():
    kinds = ("eager", "lazy", "dependency-change")
    assert len({explain(kind, "(unknown)") for kind in kinds}) == 3
    assert explain("deopt-lazy", "(unknown)") == explain("lazy", "(unknown)")


def test_only_steps_of_tiering_up_are_routine():
    assert is_routine("eager", OSR)
    assert not is_routine("eager", "wrong map")
    assert not is_routine("soft", "Insufficient type feedback for call")
