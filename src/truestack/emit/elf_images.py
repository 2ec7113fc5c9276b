"""The two small ELF files that gdb's JIT interface needs."""

import struct
from typing import NamedTuple

from truestack.emit import tables
from truestack.emit.code import Code
from truestack.emit.source import encode_name
from truestack.emit.targets import Target

REGISTER_FUNCTION = "__jit_debug_register_code"
DESCRIPTOR = "__jit_debug_descriptor"

_FILE_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_IDENTITY = b"\x7fELF\2\1\1"

_ET_EXEC, _ET_DYN = 2, 3
_PT_LOAD, _PT_DYNAMIC, _PT_GNU_STACK = 1, 2, 0x6474E551
_PF_RW, _PF_RWX = 6, 7
_PROGBITS, _SYMTAB, _STRTAB, _HASH, _DYNAMIC, _NOBITS, _DYNSYM = 1, 2, 3, 5, 6, 8, 11
_ALLOCATED, _WRITABLE, _EXECUTABLE = 2, 2 | 1, 2 | 4
_GLOBAL_OBJECT, _GLOBAL_FUNCTION = 0x11, 0x12
_DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_SYMENT = 4, 5, 6, 10, 11
_ENTRY_SIZES = {_SYMTAB: _SYMBOL.size, _DYNSYM: _SYMBOL.size, _HASH: 4, _DYNAMIC: 16}
_LARGEST_PAGE = 2**16
# Each section of the library fits in this, so that addresses are known before contents are.
_STRIDE = 256


class _Section(NamedTuple):
    name: str
    type: int
    data: bytes = b""
    flags: int = 0
    address: int = 0
    # The number of the section that this one refers to, counted from 1.
    link: int = 0
    # For a section with no bytes in the file.
    size: int = 0


def symbol_file(code: Code, address: int, target: Target) -> bytes:
    """A name and unwinding tables for the code that is at `address`."""
    symbols = bytes(_SYMBOL.size) + _SYMBOL.pack(1, _GLOBAL_FUNCTION, 0, 1, address, code.size)
    sections = [
        _Section(".text", _NOBITS, flags=_EXECUTABLE, address=address, size=code.size),
        _Section(".strtab", _STRTAB, b"\0%s\0" % encode_name(code.name)),
        _Section(".symtab", _SYMTAB, symbols, link=2),
    ]
    if code.program is not None:
        # The section is at address 0, where it can overlap no other code.
        frame = tables.eh_frame(code.program, code.size, -address, far=True)
        sections.append(_Section(".eh_frame", _PROGBITS, frame))
    return _image(_ET_EXEC, target, sections, [], 8)


def interface_library(target: Target) -> bytes:
    """A shared library with the two symbols that gdb looks for, so that no compiler is needed."""
    text, data, names_at, symbols_at, hash_at, dynamic_at, end = range(
        _STRIDE, 8 * _STRIDE, _STRIDE
    )
    function, descriptor = target.return_instruction, struct.pack("<IIQQ", 1, 0, 0, 0)
    names = f"\0{REGISTER_FUNCTION}\0{DESCRIPTOR}\0".encode()
    symbols = (
        bytes(_SYMBOL.size)
        + _SYMBOL.pack(1, _GLOBAL_FUNCTION, 0, 1, text, len(function))
        + _SYMBOL.pack(2 + len(REGISTER_FUNCTION), _GLOBAL_OBJECT, 0, 2, data, len(descriptor))
    )
    # One bucket, whose chain leads through both symbols.
    hash_table = struct.pack("<6I", 1, 3, 1, 0, 2, 0)
    tags = {
        _DT_HASH: hash_at,
        _DT_STRTAB: names_at,
        _DT_SYMTAB: symbols_at,
        _DT_STRSZ: len(names),
        _DT_SYMENT: _SYMBOL.size,
        0: 0,
    }
    dynamic = b"".join(struct.pack("<QQ", *tag) for tag in tags.items())
    sections = [
        _Section(".text", _PROGBITS, function, _EXECUTABLE, text),
        _Section(".data", _PROGBITS, descriptor, _WRITABLE, data),
        _Section(".dynstr", _STRTAB, names, _ALLOCATED, names_at),
        _Section(".dynsym", _DYNSYM, symbols, _ALLOCATED, symbols_at, link=3),
        _Section(".hash", _HASH, hash_table, _ALLOCATED, hash_at, link=4),
        _Section(".dynamic", _DYNAMIC, dynamic, _WRITABLE, dynamic_at, link=3),
    ]
    segments = [
        _SEGMENT.pack(_PT_LOAD, _PF_RWX, 0, 0, 0, end, end, _LARGEST_PAGE),
        _SEGMENT.pack(_PT_DYNAMIC, _PF_RW, *[dynamic_at] * 3, len(dynamic), len(dynamic), 8),
        _SEGMENT.pack(_PT_GNU_STACK, _PF_RW, 0, 0, 0, 0, 0, 16),
    ]
    return _image(_ET_DYN, target, sections, segments, _STRIDE)


def _image(
    file_type: int, target: Target, sections: list[_Section], segments: list[bytes], alignment: int
) -> bytes:
    names = "\0".join(("", *(section.name for section in sections), ".shstrtab", "")).encode()
    sections = [*sections, _Section(".shstrtab", _STRTAB, names)]
    image = bytearray(_FILE_HEADER.size) + b"".join(segments)
    headers, name_at = [bytes(_SECTION.size)], 1
    for name, kind, data, flags, address, link, size in sections:
        image += bytes(-len(image) % alignment)
        first_global = int(kind in (_SYMTAB, _DYNSYM))
        place = (address, len(image), size or len(data))
        entry_size = _ENTRY_SIZES.get(kind, 0)
        headers.append(
            _SECTION.pack(name_at, kind, flags, *place, link, first_global, 1, entry_size)
        )
        image += data
        name_at += len(name) + 1
    image += bytes(-len(image) % 8)
    identity = (_IDENTITY, file_type, target.architecture.elf_machine, 1, 0)
    offsets = (_FILE_HEADER.size if segments else 0, len(image))
    counts = (_SEGMENT.size, len(segments), _SECTION.size, len(headers), len(sections))
    _FILE_HEADER.pack_into(image, 0, *identity, *offsets, 0, _FILE_HEADER.size, *counts)
    return bytes(image) + b"".join(headers)
