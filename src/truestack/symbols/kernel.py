"""Names addresses in the running kernel."""

from bisect import bisect_right
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from truestack.formats.elf import find_build_id
from truestack.model.frames import UNKNOWN, Frame, Function, Kind, Owner

KERNEL = "[kernel]"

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

    def __init__(self, kallsyms: Path = Path("/proc/kallsyms")) -> None:
        self._kallsyms = kallsyms

    def frame(self, address: int) -> Frame:
        starts, line_offsets = self._index
        row = bisect_right(starts, address) - 1
        if row < 0 or address - starts[row] > _LARGEST_FUNCTION:
            return kernel_frame()
        aliases = []
        for alias in range(bisect_right(starts, starts[row] - 1), row + 1):
            offset = line_offsets[alias]
            line = self._text[offset : self._text.index(b"\n", offset)]
            if line[_TYPE_COLUMN] in b"tTwW" and line[_NAME_COLUMN:] not in _END_LABELS:
                aliases.append(line[_NAME_COLUMN:].decode(errors="replace"))
        if not aliases:
            return kernel_frame()
        best = min(aliases, key=lambda name: len(name) - len(name.lstrip("_")))
        name, _, module = best.partition("\t")
        return kernel_frame(name, module or KERNEL)

    def address_of(self, name: str) -> int | None:
        """Where a symbol is, which differs from one boot to the next."""
        end = self._text.find(f" {name}\n".encode())
        return int(self._text[end - _TYPE_COLUMN - 1 : end - 2], 16) if end >= 0 else None

    @cached_property
    def _text(self) -> bytes:
        try:
            with self._kallsyms.open("rb") as file:
                # Per-CPU variables, at small addresses, may come first; hidden ones are all zero.
                head = file.read(1 << 16)
                is_hidden = head.count(b"0" * _DIGITS) >= head.count(b"\n")
                return b"" if is_hidden else head + file.read()
        except OSError:
            return b""

    @cached_property
    def _index(self) -> tuple[memoryview, memoryview]:
        """The sorted addresses, and where the line of each starts."""
        text = np.frombuffer(self._text.ljust(_DIGITS), np.uint8)
        offsets = np.append(0, np.flatnonzero(text == ord("\n")) + 1)[:-1]
        digits = sliding_window_view(text, _DIGITS)[offsets].tobytes()
        starts = np.frombuffer(bytes.fromhex(digits.decode()), ">u8").astype(np.uint64)
        order = np.argsort(starts, kind="stable")
        return starts[order].data, offsets[order].data
