"""Names addresses in the running kernel."""

import sys
from bisect import bisect_left, bisect_right
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from truestack.cache import folder
from truestack.formats.elf import find_build_id
from truestack.model.frames import UNKNOWN, Frame, Function, Kind, Owner

KERNEL = "[kernel]"

_KALLSYMS = Path("/proc/kallsyms")
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_DIGITS = 16
_TYPE_COLUMN = _DIGITS + 1
_NAME_COLUMN = _DIGITS + 3
# kallsyms gives no sizes. Beyond this distance from a symbol lies code that it does not list.
_LARGEST_FUNCTION = 128 << 10
_END_LABELS = (b"_etext", b"_einittext")


def kernel_frame(name: str = UNKNOWN, module: str = KERNEL) -> Frame:
    return Frame(Function(name, Kind.KERNEL, Owner.KERNEL, module, module=module))


def running_build_id() -> bytes | None:
    try:
        return find_build_id(Path("/sys/kernel/notes").read_bytes())
    except OSError:
        return None


class KernelSymbols:
    """Reads the list at the first lookup. Where addresses are hidden, every frame is unknown."""

    def __init__(self, kallsyms: Path = _KALLSYMS) -> None:
        self._kallsyms = kallsyms

    def frame(self, address: int) -> Frame:
        # Modules and BPF programs come and go, but the kernel's own code stays until a reboot.
        return (self._of_this_boot if address in self._own_code else self._fresh).frame(address)

    def address_of(self, name: str) -> int | None:
        """Where a symbol of the kernel itself is, which differs from one boot to the next."""
        return self._of_this_boot.address_of(name)

    @cached_property
    def _own_code(self) -> range:
        return range(self.address_of("_stext") or 0, self.address_of("_etext") or 0)

    @cached_property
    def _of_this_boot(self) -> "_SymbolList":
        """The kernel takes a tenth of a second to print its list."""
        boot = _head(_BOOT_ID).decode().strip()
        if not boot or self._kallsyms != _KALLSYMS or self._is_hidden:
            return self._fresh
        if saved := folder.get(name := f"{boot}.kernel-symbols"):
            return _SymbolList(saved)
        folder.put(name, self._fresh.packed)
        return self._fresh

    @cached_property
    def _fresh(self) -> "_SymbolList":
        return _sorted(b"" if self._is_hidden else self._kallsyms.read_bytes())

    @cached_property
    def _is_hidden(self) -> bool:
        # Per-CPU variables, at small addresses, may come first; hidden ones are all zero.
        head = _head(self._kallsyms)
        return head.count(b"0" * _DIGITS) >= head.count(b"\n")


class _SymbolList:
    """Works on its packed form, since unpacking would copy megabytes in every recording.

    That is the text, then 64-bit numbers: the sorted addresses, where the line of each starts, and
    how many there are.
    """

    def __init__(self, packed: bytes) -> None:
        self.packed = packed
        column = 8 * int.from_bytes(packed[-8:], sys.byteorder)
        self._text_size = len(packed) - 2 * column - 8
        columns = memoryview(packed)[self._text_size : -8]
        self._starts, self._offsets = columns[:column].cast("Q"), columns[column:].cast("q")

    def frame(self, address: int) -> Frame:
        starts, offsets = self._starts, self._offsets
        row = bisect_right(starts, address) - 1
        if row < 0 or address - starts[row] > _LARGEST_FUNCTION:
            return kernel_frame()
        aliases = []
        for offset in offsets[bisect_left(starts, starts[row]) : row + 1]:
            line = self.packed[offset : self.packed.index(b"\n", offset)]
            if line[_TYPE_COLUMN] in b"tTwW" and line[_NAME_COLUMN:] not in _END_LABELS:
                aliases.append(line[_NAME_COLUMN:].decode(errors="replace"))
        if not aliases:
            return kernel_frame()
        best = min(aliases, key=lambda name: len(name) - len(name.lstrip("_")))
        name, _, module = best.partition("\t")
        return kernel_frame(name, module or KERNEL)

    def address_of(self, name: str) -> int | None:
        # The list is in order of address, and megabytes long.
        search = self.packed.rfind if name.encode() in _END_LABELS else self.packed.find
        end = search(f" {name}\n".encode(), 0, self._text_size)
        return int(self.packed[end - _TYPE_COLUMN - 1 : end - 2], 16) if end >= 0 else None


def _sorted(text: bytes) -> _SymbolList:
    codes = np.frombuffer(text.ljust(_DIGITS), np.uint8)
    offsets = np.append(0, np.flatnonzero(codes == ord("\n")) + 1)[:-1]
    digits = sliding_window_view(codes, _DIGITS)[offsets].tobytes()
    starts = np.frombuffer(bytes.fromhex(digits.decode()), ">u8").astype(np.uint64)
    order = np.argsort(starts, kind="stable")
    columns = starts[order].tobytes() + offsets[order].tobytes()
    return _SymbolList(text + columns + len(order).to_bytes(8, sys.byteorder))


def _head(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(1 << 16)
    except OSError:
        return b""
