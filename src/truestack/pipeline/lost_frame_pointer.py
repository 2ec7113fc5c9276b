"""Finds the frame pointer of a waiting thread, of which /proc gives only sp and pc.

Going outwards, either some frame has saved it, and the walk will find it there, or it still
belongs to the first frame that needs it. That function's instructions say how far it is from sp.
"""

from functools import lru_cache

from truestack.arch import Architecture
from truestack.capture.address_space import address_mask
from truestack.capture.now.thread_copy import ThreadCopy
from truestack.formats.fde_index import FdeIndex
from truestack.model.rules import Saved, Where
from truestack.pipeline.binary import Binary
from truestack.pipeline.lost_link import Links, Place
from truestack.unwind.frame_size import state_in_compiled

_LARGEST_FUNCTION = 1 << 16


class FramePointers:
    def __init__(self, arch: Architecture) -> None:
        self._arch, self._address_mask = arch, address_mask()
        # The threads of a pool all wait at one place.
        self._frame_size = lru_cache(maxsize=256)(self._find_frame_size)
        self._links = Links(self._address_mask)

    def complete(self, place: Place, copy: ThreadCopy) -> ThreadCopy | None:
        """With the registers that the walk will need. None where nothing proves their values."""
        arch = self._arch
        start = sp = copy.registers[arch.sp]
        pc = copy.registers[arch.pc]
        while True:
            is_leaf = sp == start and pc == copy.registers[arch.pc]
            if (found := place(pc if is_leaf else pc - 1)) is None:
                return None
            binary, offset = found
            step = binary.step(offset, is_leaf)
            if (rule := step.rule) is None or step.guessed or rule.cfa_expression:
                return None
            if rule.cfa_register == arch.fp:
                size = self._frame_size(binary, offset, rule.cfa_offset)
                if size is None:
                    return None
                fp = sp + size - rule.cfa_offset
                return copy._replace(registers={**copy.registers, arch.fp: fp})
            saved = {each.register: each for each in rule.saved}
            in_place = Saved(arch.return_column, Where.IN_REGISTER, arch.return_column)
            link = saved.get(arch.return_column, in_place)
            if link == in_place and is_leaf and arch.return_column != arch.pc:
                returns_to = self._links.find(place, found, copy.stack[rule.cfa_offset :])
                if returns_to is None:
                    return None
                copy = copy._replace(registers={**copy.registers, link.register: returns_to})
            if rule.cfa_register != arch.sp or not isinstance(link.operand, int):
                return None
            if arch.fp in saved or link.where is Where.UNDEFINED:
                return copy
            sp += rule.cfa_offset
            if link.where is Where.AT_CFA_OFFSET and rule.cfa_offset > 0:
                at = sp + link.operand - start
                pc = int.from_bytes(copy.stack[max(at, 0) : at + 8], "little") & self._address_mask
            elif link.where is Where.IN_REGISTER and is_leaf and link.operand != arch.pc:
                pc = copy.registers.get(link.operand, 0)
            else:
                return None

    def _find_frame_size(self, binary: Binary, offset: int, above_fp: int) -> int | None:
        """From sp to the CFA, if every path gives the same, and agrees with the CFI about fp."""
        address, fdes = binary.elf.address_of(offset), FdeIndex.from_header(binary.elf)
        fde = fdes.covering(address) if fdes and address is not None else None
        if address is None or fde is None or fde.size > _LARGEST_FUNCTION:
            return None
        code = binary.elf.read(fde.start, fde.size)
        state = state_in_compiled(self._arch, code, address - fde.start)
        return state.sp if state and state.exact and state.fp == above_fp else None
