"""What a compiler writes: ELF files, their unwinding tables, their DWARF and their names."""

import struct
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tests.support import dumps
from truestack.arch import BY_ELF_MACHINE, X86_64
from truestack.errors import FormatError
from truestack.formats import cfi
from truestack.formats.dwarf_scopes import read_debug_info
from truestack.formats.eh_frame import FrameSection, header_table
from truestack.formats.elf import ElfFile
from truestack.formats.elf_object import PlacedObject, symbol_value
from truestack.pipeline.binary import Binary
from truestack.symbols import demangle as names
from truestack.symbols.dwarf_coverage import DwarfCoverage
from truestack.symbols.kernel import KernelSymbols
from truestack.unwind import steps
from truestack.unwind.walk import CompiledStep

_PROGRAM = """
int puts(const char *);
static inline __attribute__((always_inline)) int inner(int x) { return puts("a") + x; }
int outer(int x) { char room[x]; return x > 3 ? inner(x) * puts(room) : 0; }
"""
_SMALL = ("-nostdlib", "-Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=16,--build-id")
_DWARF_SECTIONS = (".debug_info", ".debug_abbrev", ".debug_line", ".debug_str", ".debug_ranges")
_SEPARATOR = b"<section>"


def _library(*flags: str) -> bytes:
    command = ["gcc", "-O2", "-shared", "-fPIC", *_SMALL, *flags, "-xc", "-", "-o", "seed.so"]
    subprocess.run(command, input=_PROGRAM, text=True, check=True)
    return Path("seed.so").read_bytes()


def eh_frame(data: bytes) -> None:
    """Read as each of .eh_frame_hdr, .eh_frame and .debug_frame."""
    procedures = 0
    with suppress(FormatError):
        procedures += len(list(header_table(data, 0x1000)))
    for debug_frame in (False, True):
        with suppress(FormatError):
            for fde in FrameSection(data, 0x1000, debug_frame=debug_frame).fdes():
                for _, rule in cfi.rows(fde):
                    CompiledStep(steps.by_cfi(rule))
                procedures += 1
    if not procedures:
        raise FormatError("no reading of it describes a procedure")


def eh_frame_seeds() -> Iterator[bytes]:
    yield from dumps.tables(32, dumps.body().cfi)
    yield dumps.tables(32, bytes.fromhex("0a 0f03770806 1006027600 41 0b 090304 0702 2e08"))[0]
    rarer = "0201 030100 0401000000 050302 0603 0803 0d06 110c7e 12077e 137c 140302 150e7e 16030130"
    yield dumps.tables(32, bytes.fromhex(rarer))[0]
    yield dumps.tables(32, dumps.body().cfi, absolute=0x2000)[0]
    elf = ElfFile(_library("-g", "-fno-asynchronous-unwind-tables"))
    yield bytes(elf.section_data(".debug_frame") or b"")


def elf(data: bytes) -> None:
    file = ElfFile(data)
    DwarfCoverage(file).covers(file.entry)
    binary = Binary(BY_ELF_MACHINE.get(file.machine, X86_64), file, "/seed.so", "/nonexistent")
    for section in [each for each in file.sections if each.executable][:4] or file.loads[:2]:
        for offset in range(section.offset, section.offset + 64, 17):
            try:
                assert binary.frames(offset)
                CompiledStep(binary.step(offset, bool(offset & 1)))
            except FormatError as error:
                raise AssertionError("damage in a binary would end a whole recording") from error


def elf_seeds() -> Iterator[bytes]:
    yield _library()
    yield _library("-s")
    yield _library("-g", "-gz", "-fno-asynchronous-unwind-tables")
    yield _library("-g")
    # Compressed only where that saves room, and with so little DWARF that its ranges are read.
    yield _library("-g3", "-gz")
    yield _library("-g1") + bytes(4096)


def placed_object(data: bytes) -> None:
    """LLVM's own output, read inside the program, which turns any exception into a warning."""
    try:
        file = PlacedObject(data)
        list(file.functions())
        symbol_value(file, "outer")
        list(FrameSection(file.relocated(".eh_frame"), 0).fdes())
        read_debug_info(file.relocated)
    except (IndexError, ValueError, struct.error) as error:
        raise FormatError(str(error)) from error


def placed_object_seeds() -> list[bytes]:
    return [_library("-c", "-gdwarf-4")]


def kallsyms(data: bytes) -> None:
    """Only the kernel writes this list, so the columns stay, and addresses and names vary."""
    rows = [row.ljust(3, b"t") for row in data.split(b"\n")]
    lines = (b"ffffffff8100%s %c %s\n" % (row[:2].hex().encode(), row[2], row[3:]) for row in rows)
    Path("kallsyms").write_bytes(b"".join(lines))
    symbols = KernelSymbols(Path("kallsyms"))
    for address in (0, 0xFFFFFFFF_81003131, 0xFFFFFFFF_8100FFFF, 2**64 - 1):
        symbols.frame(address).function.name.encode()


def kallsyms_seeds() -> list[bytes]:
    return [b"00T_stext\n11t__read\n11Tread\n22T_etext\n33Ddata\n44tpoll\t[driver]"]


def dwarf(data: bytes) -> None:
    sections = dict(zip(_DWARF_SECTIONS, data.split(_SEPARATOR), strict=False))
    read_debug_info(lambda name: sections.get(name, b""))


def dwarf_seeds() -> Iterator[bytes]:
    file = ElfFile(_library("-gdwarf-4"))
    yield _SEPARATOR.join(file.section_data(name) or b"" for name in _DWARF_SECTIONS)


def demangle(data: bytes) -> None:
    names.demangle(data.partition(b"\0")[0].decode(errors="replace")).encode()


def demangle_seeds() -> list[bytes]:
    return [
        b"_ZN2v88internal12_GLOBAL__N_16InvokeEPNS0_7IsolateERKNS1_12InvokeParamsE",
        b"_ZZNSt6vectorIiSaIiEE9push_backERKiENKUlvE_clEv",
        b"_ZN4core3ptr42drop_in_place$LT$alloc..string..String$GT$17h0123456789abcdefE",
        b"_RNvMNtCs1234_4core3fmtNtB2_9Formatter3pad",
    ]
