"""What a compiler writes: ELF files, their unwinding tables, their DWARF and their names."""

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
from truestack.pipeline.binary import Binary
from truestack.symbols import demangle as names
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
    with suppress(FormatError):
        list(header_table(data, 0x1000))
    for debug_frame in (False, True):
        with suppress(FormatError):
            for fde in FrameSection(data, 0x1000, debug_frame=debug_frame).fdes():
                for _, rule in cfi.rows(fde):
                    CompiledStep(steps.by_cfi(rule))


def eh_frame_seeds() -> Iterator[bytes]:
    yield from dumps.tables(32, dumps.body().cfi)
    yield dumps.tables(32, bytes.fromhex("0a 0f03770806 1006027600 41 0b 090304 0702 2e08"))[0]
    elf = ElfFile(_library("-g", "-fno-asynchronous-unwind-tables"))
    yield bytes(elf.section_data(".debug_frame") or b"")


def elf(data: bytes) -> None:
    file = ElfFile(data)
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
