"""The two small ELF files that gdb's JIT interface needs."""

import struct

from truestack.emit.code_object import Code
from truestack.emit.debug_sections import debug_sections
from truestack.emit.source_positions import encode_name
from truestack.emit.targets import Target
from truestack.formats import elf_writer as elf

REGISTER_FUNCTION = "__jit_debug_register_code"
DESCRIPTOR = "__jit_debug_descriptor"

# From glibc's elf/elf.h.
_PT_LOAD, _PT_DYNAMIC, _PT_GNU_STACK = 1, 2, 0x6474E551
_PF_RW, _PF_RWX = 6, 7
_DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_SYMENT = 4, 5, 6, 10, 11
_LARGEST_PAGE = 2**16
# Each section of the library fits in this, so that addresses are known before contents are.
_STRIDE = 256


def symbol_file(code: Code, address: int, target: Target) -> bytes:
    """A name, unwinding tables, lines and inlined frames for the code that is at `address`."""
    symbols = bytes(elf.SYMBOL.size) + elf.SYMBOL.pack(
        1, elf.GLOBAL_FUNCTION, 0, 1, address, code.size
    )
    sections = [
        elf.Section(".text", elf.NOBITS, flags=elf.EXECUTABLE, address=address, size=code.size),
        elf.Section(".strtab", elf.STRTAB, b"\0%s\0" % encode_name(code.name)),
        elf.Section(".symtab", elf.SYMTAB, symbols, link=2),
    ]
    if code.program is not None:
        # The section is at address 0, where it can overlap no other code.
        frame = code.program.far_eh_frame(code.size, -address)
        sections.append(elf.Section(".eh_frame", elf.PROGBITS, frame))
    return _image(elf.ET_EXEC, target, sections + debug_sections(code, address), [])


def interface_library(target: Target) -> bytes:
    """A shared library with the two symbols that gdb looks for, so that no compiler is needed."""
    text, data, names_at, symbols_at, hash_at, dynamic_at, end = range(
        _STRIDE, 8 * _STRIDE, _STRIDE
    )
    function, descriptor = target.return_instruction, struct.pack("<IIQQ", 1, 0, 0, 0)
    names = f"\0{REGISTER_FUNCTION}\0{DESCRIPTOR}\0".encode()
    symbols = (
        bytes(elf.SYMBOL.size)
        + elf.SYMBOL.pack(1, elf.GLOBAL_FUNCTION, 0, 1, text, len(function))
        + elf.SYMBOL.pack(
            2 + len(REGISTER_FUNCTION), elf.GLOBAL_OBJECT, 0, 2, data, len(descriptor)
        )
    )
    # One bucket, whose chain leads through both symbols.
    hash_table = struct.pack("<6I", 1, 3, 1, 0, 2, 0)
    tags = {
        _DT_HASH: hash_at,
        _DT_STRTAB: names_at,
        _DT_SYMTAB: symbols_at,
        _DT_STRSZ: len(names),
        _DT_SYMENT: elf.SYMBOL.size,
        0: 0,
    }
    dynamic = b"".join(struct.pack("<QQ", *tag) for tag in tags.items())
    sections = [
        elf.Section(".text", elf.PROGBITS, function, elf.EXECUTABLE, text),
        elf.Section(".data", elf.PROGBITS, descriptor, elf.WRITABLE, data),
        elf.Section(".dynstr", elf.STRTAB, names, elf.ALLOCATED, names_at),
        elf.Section(".dynsym", elf.DYNSYM, symbols, elf.ALLOCATED, symbols_at, link=3),
        elf.Section(".hash", elf.HASH, hash_table, elf.ALLOCATED, hash_at, link=4),
        elf.Section(".dynamic", elf.DYNAMIC, dynamic, elf.WRITABLE, dynamic_at, link=3),
    ]
    segments = [
        elf.SEGMENT.pack(_PT_LOAD, _PF_RWX, 0, 0, 0, end, end, _LARGEST_PAGE),
        elf.SEGMENT.pack(_PT_DYNAMIC, _PF_RW, *[dynamic_at] * 3, len(dynamic), len(dynamic), 8),
        elf.SEGMENT.pack(_PT_GNU_STACK, _PF_RW, 0, 0, 0, 0, 0, 16),
    ]
    return _image(elf.ET_DYN, target, sections, segments)


def _image(
    file_type: int, target: Target, sections: list[elf.Section], segments: list[bytes]
) -> bytes:
    image = b""
    for offset, part in elf.layout(file_type, target.architecture.elf_machine, sections, segments):
        image = image.ljust(offset, b"\0") + part
    return image
