"""What differs between processors, as data. Registers go by their DWARF numbers."""

import os
from typing import NamedTuple

from truestack.errors import TruestackError


class Architecture(NamedTuple):
    name: str
    elf_machine: int
    register_names: tuple[str, ...]
    sp: int
    fp: int
    pc: int
    # The CFI column of the return address: a real register only where calls use a link register.
    return_column: int
    # Bytes that a call pushes, so the distance from sp to the CFA on entry to a function.
    entry_cfa_offset: int
    code_alignment: int
    data_alignment: int
    # Bit in perf's sample_regs_user -> DWARF number.
    perf_registers: dict[int, int]
    # Strips pointer authentication codes from a return address, under the usual kernel. A live
    # recording asks this machine's: see capture/address_space.py.
    address_mask: int

    def __hash__(self) -> int:
        return self.elf_machine

    def register(self, name: str) -> int:
        return self.register_names.index(name)


X86_64 = Architecture(
    name="x86_64",
    elf_machine=62,
    register_names=(
        *("rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp"),
        *(f"r{number}" for number in range(8, 16)),
        "rip",
    ),
    sp=7,
    fp=6,
    pc=16,
    return_column=16,
    entry_cfa_offset=8,
    code_alignment=1,
    data_alignment=-8,
    perf_registers={0: 0, 1: 3, 2: 2, 3: 1, 4: 4, 5: 5, 6: 6, 7: 7, 8: 16}
    | {16 + index: 8 + index for index in range(8)},
    address_mask=2**64 - 1,
)

AARCH64 = Architecture(
    name="aarch64",
    elf_machine=183,
    register_names=(*(f"x{number}" for number in range(31)), "sp", "pc"),
    sp=31,
    fp=29,
    pc=32,
    return_column=30,
    entry_cfa_offset=0,
    code_alignment=4,
    data_alignment=-8,
    perf_registers={number: number for number in range(33)},
    address_mask=2**48 - 1,
)

BY_NAME = {arch.name: arch for arch in (X86_64, AARCH64)}
BY_ELF_MACHINE = {arch.elf_machine: arch for arch in (X86_64, AARCH64)}


def host() -> Architecture:
    machine = os.uname().machine
    if machine not in BY_NAME:
        raise TruestackError(f"truestack runs on x86-64 and AArch64, and this machine is {machine}")
    return BY_NAME[machine]
