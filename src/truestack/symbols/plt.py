"""Names PLT stubs, which have no symbols, after the slot that each jumps through."""

import re
import struct
from collections.abc import Callable, Iterator

import numpy as np

from truestack.arch import AARCH64, X86_64
from truestack.formats.elf import SHT_RELA, ElfFile, Section, string_at
from truestack.symbols.symbol_table import Symbol, read_symbols

SECTIONS = (".plt", ".plt.sec", ".plt.got", ".iplt")

_RELOCATION = np.dtype([("slot", "<u8"), ("type", "<u4"), ("symbol", "<u4"), ("addend", "<u8")])
# endbr64, then either [mov r11d, index;] [bnd] jmp [rip + slot] or the lazy half, push index.
_X86_STUB = re.compile(
    rb"(?s)(?:\xf3\x0f\x1e\xfa)?(?:(?:\x41\xbb....)?\xf2?\xff\x25(....)|\x68(....))"
)
_BTI_C = 0xD503245F
_BR_X17 = 0xD61F0220
_STP_X16_X30 = 0xA9BF7BF0


def plt_stubs(elf: ElfFile, name_at: Callable[[int], str | None]) -> list[Symbol]:
    """The stubs in order of address. `name_at` names the resolver of an indirect function."""
    decode = {X86_64.elf_machine: _x86_stubs, AARCH64.elf_machine: _aarch64_stubs}.get(elf.machine)
    sections = [section for name in SECTIONS if (section := elf.section(name))]
    stubs = [stub for section in sections for stub in decode(elf, section)] if decode else []
    slots = np.array([slot % 2**64 for _, _, slot in stubs], np.uint64)
    names = {}
    for section in elf.sections:
        if section.type == SHT_RELA and section.link < len(elf.sections):
            relocations = _relocations(elf, section)
            symbols, strings = read_symbols(elf, elf.sections[section.link])
            for slot, _, index, addend in relocations[np.isin(relocations["slot"], slots)].tolist():
                if 0 < index < len(symbols):
                    names[slot] = string_at(strings, int(symbols["name"][index]))
                elif resolver := name_at(addend):
                    names[slot] = resolver
    named = (Symbol(names[slot], start, size) for start, size, slot in stubs if slot in names)
    return sorted(named, key=lambda stub: stub.start)


def _relocations(elf: ElfFile, section: Section) -> np.ndarray:
    data = elf.contents(section)
    return np.frombuffer(data, _RELOCATION, len(data) // _RELOCATION.itemsize)


def _x86_stubs(elf: ElfFile, section: Section) -> Iterator[tuple[int, int, int]]:
    code = elf.contents(section)
    table = elf.section(".rela.plt")
    lazy_slots = _relocations(elf, table)["slot"].tolist() if table else []
    # Stubs that are never bound lazily are a jump and a two-byte nop.
    size = 8 if code[6:8] == b"\x66\x90" else 16
    for offset in range(0, len(code), size):
        if stub := _X86_STUB.match(code, offset):
            operand = int.from_bytes(stub[1] or stub[2], "little", signed=True)
            if stub[1]:
                yield section.address + offset, size, section.address + stub.end() + operand
            elif 0 <= operand < len(lazy_slots):
                yield section.address + offset, size, lazy_slots[operand]


def _aarch64_stubs(elf: ElfFile, section: Section) -> Iterator[tuple[int, int, int]]:
    """Each is [bti c;] adrp x16, page; ldr x17, [x16, offset]; add; [autia1716;] br x17."""
    code = elf.contents(section)
    words = struct.unpack_from(f"<{len(code) // 4}I", code)
    for index, adrp in enumerate(words[:-3]):
        before = words[index - 1] if index else 0
        tail = words[index + 3 : index + 5]
        if adrp & 0x9F00001F != 0x90000010 or before == _STP_X16_X30 or _BR_X17 not in tail:
            continue
        address = section.address + 4 * index
        pages = ((adrp >> 3 & 0x1FFFFC | adrp >> 29 & 3) ^ 1 << 20) - (1 << 20)
        slot = (address & -4096) + 4096 * pages + 8 * (words[index + 1] >> 10 & 0xFFF)
        start = address - 4 * (before == _BTI_C)
        yield start, address + 16 + 4 * tail.index(_BR_X17) - start, slot
