"""Finds V8's builtins without symbols. An isolate has their places, the binary their names."""

import re
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from truestack.formats.elf import ElfFile, string_at
from truestack.runtimes.v8.heap.heaps import Heap
from truestack.runtimes.v8.heap.memory import Memory, UnreadableError

# BuiltinMetadata, in src/builtins/builtins.cc: the name, the kind, and what goes with that.
_METADATA = struct.Struct("<QI12x")
_FEWEST, _MOST = 1500, 5000
_ALIGNMENT = 32
_LONGEST_NAME = 200
_WIDENED = re.compile(r"(?!DebugBreak|ExtraWide\Z)(\w+?)((?:Extra)?Wide)\Z")
# Where a binary keeps constant data that holds addresses.
_POINTER_SECTIONS = (".data.rel.ro", ".rodata", ".data")
_SEARCHED_AT_ONCE = 1 << 20


class CodeRange(NamedTuple):
    """A mapping of the binary's instructions."""

    start: int
    end: int
    file_offset: int


# An offset in the file, a size, a name as V8's log has it, and whether it is a bytecode handler.
BuiltinRow = tuple[int, int, bytes, bool]


def read_builtins(
    memory: Memory, heap: Heap, elf: ElfFile, ranges: Sequence[CodeRange]
) -> list[BuiltinRow]:
    """In order of offset. Raises UnreadableError."""
    offsets = _entry_offsets(memory, heap, ranges)
    names = _names(memory, elf, ranges, len(offsets))
    rows = sorted(zip(offsets, names, strict=True))
    ends = [offset for offset, _ in rows[1:]] + [_end_of_last(elf, rows[-1][0])]
    return [(start, end - start, *name) for (start, name), end in zip(rows, ends, strict=True)]


def _entry_offsets(memory: Memory, heap: Heap, ranges: Sequence[CodeRange]) -> list[int]:
    """IsolateData's builtin_entry_table_ is its longest run of pointers to instructions."""
    words = np.frombuffer(memory.read(heap.isolate, (heap.address - heap.isolate) & -8), "<u8")
    offsets = np.zeros(len(words), np.uint64)
    for start, end, file_offset in ranges:
        inside = (words >= start) & (words < end) & (words % _ALIGNMENT == 0)
        offsets[inside] = words[inside] - np.uint64(start) + np.uint64(file_offset)
    runs = re.finditer(rb"\x01+", (offsets != 0).tobytes())
    first, last = max((run.span() for run in runs), key=lambda x: x[1] - x[0], default=(0, 0))
    table: list[int] = offsets[first:last].tolist()
    if not _FEWEST < len(table) == len(set(table)) < _MOST:
        raise UnreadableError("no table of builtins")
    return table


def _names(
    memory: Memory, elf: ElfFile, ranges: Sequence[CodeRange], count: int
) -> list[tuple[bytes, bool]]:
    biases = {
        start - address
        for start, _, offset in ranges
        if (address := _address_of_page(elf, offset)) is not None
    }
    for bias in biases:
        for table in _pointers_to_first_name(memory, elf, bias):
            rows = list(_METADATA.iter_unpack(memory.read(table, count * _METADATA.size)))
            names = [string_at(elf.read(name - bias, _LONGEST_NAME), 0) for name, _ in rows]
            # The handlers come last, so a table of another length would show here.
            if all(map(str.isidentifier, names)) and names[-1].endswith("WideHandler"):
                handler = rows[-1][1]
                return [
                    (_as_logged(name) if kind == handler else name.encode(), kind == handler)
                    for name, (_, kind) in zip(names, rows, strict=True)
                ]
    raise UnreadableError("no names of builtins")


def _address_of_page(elf: ElfFile, file_offset: int) -> int | None:
    """A mapping may start a little before its segment."""
    for load in elf.loads:
        if load.executable and load.offset - load.alignment < file_offset:
            return load.address + file_offset - load.offset
    return None


def _pointers_to_first_name(memory: Memory, elf: ElfFile, bias: int) -> Iterator[int]:
    """They are read from the process, where the loader has filled them in."""
    wanted = [(name + bias) % 2**64 for name in memory.build.facts.first_builtin_names]
    for section in filter(None, map(elf.section, _POINTER_SECTIONS)):
        first = section.address + bias + 7 & -8
        for start in range(first, end := first + (section.size & -8), _SEARCHED_AT_ONCE):
            try:
                words = np.frombuffer(
                    memory.read(start, min(end - start, _SEARCHED_AT_ONCE)), "<u8"
                )
            except UnreadableError:  # the bias is that of a second copy
                return
            for name in wanted:
                yield from (start + 8 * int(at) for at in np.flatnonzero(words == np.uint64(name)))


def _as_logged(handler: str) -> bytes:
    name = handler.removesuffix("Handler")
    widened = _WIDENED.match(name)
    return (f"{widened[1]}.{widened[2]}" if widened else name).encode()


def _end_of_last(elf: ElfFile, start: int) -> int:
    """It is the handler of an instruction that aborts, and ends where padding starts."""
    padding = bytes(elf.data[start : start + 4 * _ALIGNMENT]).find(b"\xcc\xcc")
    return start + (padding + 1 if padding > 0 else _ALIGNMENT)
