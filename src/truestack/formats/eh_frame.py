"""The entries of .eh_frame and .debug_frame, and the header that indexes them.

Little-endian with 64-bit addresses, as on both of our architectures.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from truestack.errors import FormatError

Buffer = bytes | memoryview

# DW_EH_PE_*: the low half of an encoding is the form, the high half what it is relative to.
ABSPTR = 0x00
ULEB128 = 0x01
UDATA4 = 0x03
SLEB128 = 0x09
SDATA4 = 0x0B
PCREL = 0x10
DATAREL = 0x30
ALIGNED = 0x50
OMIT = 0xFF

_FORM = 0x0F
_BASE = 0x70
_FIXED_FORMS = {
    form: struct.Struct(f"<{code}")
    for form, code in {0: "Q", 2: "H", 3: "I", 4: "Q", 8: "q", 10: "h", 11: "i", 12: "q"}.items()
}
_U32 = _FIXED_FORMS[UDATA4]
_U64 = _FIXED_FORMS[ABSPTR]
_LONG_LENGTH = 0xFFFFFFFF
_ADDRESS_MASK = 2**64 - 1
_LEB_BITS = 70


class Cie(NamedTuple):
    """What a group of FDEs has in common."""

    offset: int
    augmentation: str
    code_alignment: int
    data_alignment: int
    return_column: int
    pointer_encoding: int
    instructions: bytes

    @property
    def signal_frame(self) -> bool:
        return "S" in self.augmentation


class Fde(NamedTuple):
    """The unwinding program of the `size` bytes of code at `start`."""

    offset: int
    start: int
    size: int
    cie: Cie
    instructions: bytes
    # DW_CFA_set_loc may be relative to its own address.
    instructions_address: int


class Header(NamedTuple):
    """.eh_frame_hdr. Its table has `count` sorted pairs: a function's start, its FDE's address."""

    eh_frame_address: int | None
    count: int  # type: ignore[assignment]
    table_offset: int
    table_encoding: int


def read_uleb(data: Buffer, at: int) -> tuple[int, int]:
    """The number at `at` and the offset after it. IndexError if the data ends first."""
    value = 0
    for shift in range(0, _LEB_BITS, 7):
        byte = data[at]
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, at
    raise FormatError("a number in the unwinding tables is longer than 64 bits")


def read_sleb(data: Buffer, at: int) -> tuple[int, int]:
    value, end = read_uleb(data, at)
    if data[end - 1] & 0x40:
        value -= 1 << 7 * (end - at)
    return value, end


def read_pointer(
    data: Buffer, at: int, encoding: int, address: int, data_base: int | None = None
) -> tuple[int, int]:
    """The pointer at `at` in `data`, which sits at `address`, and the offset after it."""
    base = encoding & _BASE
    if base == ALIGNED:
        at += -(address + at) % 8
    value, end = _read_form(data, at, encoding)
    if base == PCREL:
        value += address + at
    elif base == DATAREL and data_base is not None:
        value += data_base
    elif base not in (ABSPTR, ALIGNED):
        raise FormatError(f"pointer encoding {encoding:#x} has no base on this architecture")
    return value & _ADDRESS_MASK, end


def _read_form(data: Buffer, at: int, encoding: int) -> tuple[int, int]:
    form = encoding & _FORM
    if fixed := _FIXED_FORMS.get(form):
        return fixed.unpack_from(data, at)[0], at + fixed.size
    if form == ULEB128:
        return read_uleb(data, at)
    if form == SLEB128:
        return read_sleb(data, at)
    raise FormatError(f"pointer encoding {encoding:#x} is not defined")


def parse_header(data: Buffer, address: int) -> Header:
    try:
        version, pointer_encoding, count_encoding, table_encoding = struct.unpack_from("4B", data)
        if version != 1:
            raise FormatError(f".eh_frame_hdr has version {version}, and only 1 is defined")
        eh_frame_address, count, at = None, 0, 4
        if pointer_encoding != OMIT:
            eh_frame_address, at = read_pointer(data, at, pointer_encoding, address, address)
        if OMIT not in (count_encoding, table_encoding):
            count, at = read_pointer(data, at, count_encoding, address, address)
    except (IndexError, struct.error):
        raise FormatError(".eh_frame_hdr is cut short") from None
    fixed = _FIXED_FORMS.get(table_encoding & _FORM)
    if at + count * 2 * (fixed.size if fixed else 1) > len(data):
        raise FormatError(f".eh_frame_hdr is too short for its table of {count} rows")
    return Header(eh_frame_address, count, at, table_encoding)


def header_table(data: Buffer, address: int) -> Iterator[tuple[int, int]]:
    """The rows of .eh_frame_hdr: the address of a function and that of its FDE."""
    header = parse_header(data, address)
    at = header.table_offset
    for _ in range(header.count):
        try:
            start, at = read_pointer(data, at, header.table_encoding, address, address)
            fde_address, at = read_pointer(data, at, header.table_encoding, address, address)
        except (IndexError, struct.error):
            raise FormatError(".eh_frame_hdr is cut short") from None
        yield start, fde_address


class FrameSection:
    """A section that sits at `address`. Entries are parsed only when asked for."""

    def __init__(self, data: Buffer, address: int, *, debug_frame: bool = False) -> None:
        self.data = data
        self.address = address
        self._debug_frame = debug_frame
        self._cies: dict[int, Cie] = {}

    def fde_at(self, offset: int) -> Fde:
        cie_offset, body, end = self._entry(offset)
        if cie_offset is None:
            raise FormatError(f"the unwinding entry at {offset:#x} is not an FDE")
        return self._fde(offset, cie_offset, body, end)

    def fdes(self) -> Iterator[Fde]:
        """Every FDE in order, up to the end of the data or .eh_frame's terminator."""
        offset = 0
        while offset < len(self.data):
            if not any(self.data[offset : offset + 4]):
                if not self._debug_frame:
                    return
                offset += 4
                continue
            cie_offset, body, end = self._entry(offset)
            if cie_offset is not None:
                yield self._fde(offset, cie_offset, body, end)
            offset = end

    def _entry(self, offset: int) -> tuple[int | None, int, int]:
        """The offset of an entry's CIE (None if it is one), and where its body starts and ends."""
        data = self.data
        if not 0 <= offset <= len(data) - 8:
            raise FormatError(f"the unwinding entry at {offset:#x} is outside its section")
        (length,) = _U32.unpack_from(data, offset)
        at, id_field = offset + 4, _U32
        if length == _LONG_LENGTH and at + 8 <= len(data):
            (length,) = _U64.unpack_from(data, at)
            at += 8
            # .eh_frame keeps a 4-byte id even after a long length.
            id_field = _U64 if self._debug_frame else _U32
        if not id_field.size <= length <= len(data) - at:
            raise FormatError(f"the unwinding entry at {offset:#x} has a length that does not fit")
        (identifier,) = id_field.unpack_from(data, at)
        if self._debug_frame:
            cie_offset = None if identifier == 256**id_field.size - 1 else identifier
        else:
            cie_offset = at - identifier if identifier else None
        return cie_offset, at + id_field.size, at + length

    def _fde(self, offset: int, cie_offset: int, body: int, end: int) -> Fde:
        cie = self._cies.get(cie_offset) or self._cie(cie_offset)
        data, address = bytes(self.data[body:end]), self.address + body
        try:
            start, at = read_pointer(data, 0, cie.pointer_encoding, address)
            size, at = _read_form(data, at, cie.pointer_encoding)
            if cie.augmentation.startswith("z"):
                _, at = read_block(data, at)
        except (IndexError, struct.error):
            raise FormatError(f"the FDE at {offset:#x} is cut short") from None
        return Fde(offset, start, size & _ADDRESS_MASK, cie, data[at:], address + at)

    def _cie(self, offset: int) -> Cie:
        parent, body, end = self._entry(offset)
        if parent is not None:
            raise FormatError(f"an FDE names the entry at {offset:#x}, which is not a CIE")
        try:
            cie = _parse_cie(bytes(self.data[body:end]), offset, self.address + body)
        except (IndexError, ValueError, struct.error):
            raise FormatError(f"the CIE at {offset:#x} is cut short") from None
        self._cies[offset] = cie
        return cie


def read_block(data: bytes, at: int) -> tuple[int, int]:
    """Where the block that is prefixed by its length starts and ends."""
    length, at = read_uleb(data, at)
    if at + length > len(data):
        raise IndexError
    return at, at + length


def _parse_cie(data: bytes, offset: int, address: int) -> Cie:
    version = data[0]
    if version not in (1, 3, 4):
        raise FormatError(f"the CIE at {offset:#x} has the unknown version {version}")
    at = data.index(0, 1) + 1
    augmentation = data[1 : at - 1].decode("latin-1")
    if not augmentation.startswith("z") and augmentation.strip("SBG"):
        raise FormatError(f"the CIE at {offset:#x} has the unknown augmentation {augmentation!r}")
    if version == 4:
        if (data[at], data[at + 1]) != (8, 0):
            raise FormatError(f"the CIE at {offset:#x} is not for flat 64-bit addresses")
        at += 2
    code_alignment, at = read_uleb(data, at)
    data_alignment, at = read_sleb(data, at)
    return_column, at = (data[at], at + 1) if version == 1 else read_uleb(data, at)
    encoding = ABSPTR
    if augmentation.startswith("z"):
        start, at = read_block(data, at)
        encoding = _pointer_encoding(augmentation, data[start:at], address + start)
    return Cie(
        offset, augmentation, code_alignment, data_alignment, return_column, encoding, data[at:]
    )


def _pointer_encoding(augmentation: str, data: bytes, address: int) -> int:
    """Finds R's operand among the others, which matter only to exception handlers."""
    at = 0
    for letter in augmentation[1 : augmentation.find("R") + 1]:
        if letter == "R":
            return data[at]
        if letter == "L":
            at += 1
        elif letter == "P":
            encoding, at = data[at], at + 1
            if encoding == ALIGNED:
                at += -(address + at) % 8
            if encoding != OMIT:
                _, at = _read_form(data, at, encoding)
        elif letter not in "SBG":
            raise FormatError(f"a CIE has the unknown augmentation {augmentation!r}")
    return ABSPTR
