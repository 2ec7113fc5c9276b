"""Finds where a waiting thread returns to on AArch64, where /proc leaves out the link register.

A C library makes its system calls in small functions that keep it there. Their caller is known by
its own return address: that follows a call of a function which calls the small one, and which then
has its return address at just that distance from sp.
"""

import struct
from collections.abc import Callable, Iterator
from functools import lru_cache

from truestack.arch import AARCH64
from truestack.formats.fde_index import FdeIndex
from truestack.model.rules import Where
from truestack.pipeline.binary import Binary
from truestack.symbols.plt import plt_stubs
from truestack.unwind.flow.analyser import FrameFacts, explore
from truestack.unwind.flow.states import Control, Reached, entry_state

# A binary, and an offset in its file.
Spot = tuple[Binary, int]
# The spot of an address.
Place = Callable[[int], Spot | None]

_INSTRUCTION = 4
_B, _BL = 0b000101, 0b100101
_LARGEST_FRAME = 4096
# Of a function with an FDE, and of one whose size is not known.
_LARGEST_FUNCTION, _USUAL_FUNCTION = 1 << 14, 512
_MOST_TAIL_CALLS = 2


class Links:
    def __init__(self, address_mask: int) -> None:
        self._address_mask = address_mask
        self._sites = lru_cache(maxsize=1024)(self._find_sites)
        self._stubs = lru_cache(maxsize=16)(_stub_names)

    def find(self, place: Place, leaf: Spot, stack: bytes) -> int | None:
        """`stack` starts at the sp of the leaf's caller."""
        words = struct.unpack_from(f"<{min(len(stack), _LARGEST_FRAME) // 8}Q", stack)
        for index, word in enumerate(words):
            address = word & self._address_mask
            if address % _INSTRUCTION or (call := place(address - _INSTRUCTION)) is None:
                continue
            if sites := self._sites(call, leaf).get(8 * index):
                binary, offset = call
                # Any of several calls will do, unless they would be shown differently.
                shown = {tuple(binary.frames(offset + site)) for site in sites if len(sites) > 1}
                return address + sites[0] if len(shown) < 2 else None
        return None

    def _find_sites(self, call: Spot, leaf: Spot) -> dict[int, list[int]]:
        """The calls of the leaf in what `call` calls, as distances from it.

        They go by the distance from sp to the return address.
        """
        binary, offset = call
        address = binary.elf.address_of(offset)
        sites: dict[int, list[int]] = {}
        if address is None or (start := _target(binary, address, _BL)) is None:
            return sites
        for at, each in _instructions(binary, start, _MOST_TAIL_CALLS):
            target = _target(binary, at, _BL) if each.control is Control.CALL else None
            state = each.facts.state
            if target is not None and state and self._is_leaf(binary, target, leaf):
                _, where, link = state.return_address
                if state.sp and where is Where.AT_CFA_OFFSET and isinstance(link, int):
                    sites.setdefault(state.sp + link, []).append(at - address)
        return sites

    def _is_leaf(self, binary: Binary, start: int, leaf: Spot) -> bool:
        if (name := self._stubs(binary).get(start)) is not None:
            return name == leaf[0].frames(leaf[1])[-1].function.name
        pc = binary.elf.address_of(leaf[1]) if binary is leaf[0] else None
        is_near = pc is not None and 0 <= pc - start < _USUAL_FUNCTION
        return is_near and any(at == pc for at, _ in _instructions(binary, start, 0))


def _instructions(binary: Binary, start: int, tail_calls: int) -> Iterator[tuple[int, Reached]]:
    """By address, those of a function and of others to which it jumps in place of returning."""
    fdes = FdeIndex.from_header(binary.elf)
    fde = fdes.covering(start) if fdes else None
    size = min(fde.start + fde.size - start, _LARGEST_FUNCTION) if fde else _USUAL_FUNCTION
    entry = {0: FrameFacts(AARCH64, entry_state(AARCH64))}
    for offset, each in explore(AARCH64, binary.elf.read(start, size), entry)[0].items():
        yield start + offset, each
        state = each.facts.state
        if tail_calls and each.control is Control.JUMP and state and state.sp == 0:
            target = _target(binary, start + offset, _B)
            if target is not None and not 0 <= target - start < size:
                yield from _instructions(binary, target, tail_calls - 1)


def _target(binary: Binary, address: int, operation: int) -> int | None:
    word = int.from_bytes(binary.elf.read(address, _INSTRUCTION), "little")
    distance = _INSTRUCTION * ((word & 0x1FFFFFF) - (word & 0x2000000))
    return address + distance if word >> 26 == operation else None


def _stub_names(binary: Binary) -> dict[int, str]:
    return {stub.start: stub.name for stub in plt_stubs(binary.elf, lambda resolver: None)}
