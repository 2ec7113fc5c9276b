"""V8 on AArch64, from src/codegen/arm64/ and src/regexp/arm64/."""

import re
from collections.abc import Iterator

from truestack.arch import AARCH64
from truestack.model.code import Slot
from truestack.runtimes.v8.processors.conventions import LONGEST_DETOUR, Call, Conventions
from truestack.unwind.flow.analyser import decoded, forward_jumps
from truestack.unwind.flow.states import Control

_INSTRUCTION = 4
_BL, _BLR = 0b100101, 0xD63F0000


def _call_before(code: bytes, offset: int) -> Call | None:
    start = offset - _INSTRUCTION
    if start < 0 or start % _INSTRUCTION or offset > len(code):
        return None
    word = int.from_bytes(code[start:offset], "little")
    if word >> 26 == _BL:
        return Call(start + _INSTRUCTION * ((word & 0x1FFFFFF) - (word & 0x2000000)))
    return Call(None) if word & ~0x3E0 == _BLR else None


def _jumps_past(code: bytes, offset: int) -> Iterator[tuple[int, int]]:
    jumps = forward_jumps(AARCH64, code, offset - 1, _INSTRUCTION)
    return ((source + _INSTRUCTION, target) for source, target in jumps if source < offset)


def _detour_origin(code: bytes, offset: int, row_start: int) -> int:
    first = offset - offset % _INSTRUCTION
    for at in range(first, first + LONGEST_DETOUR, _INSTRUCTION):
        if (resumes := _target(code, at, Control.JUMP)) is not None and resumes < first:
            source = resumes - _INSTRUCTION
            start = _target(code, source, Control.BRANCH)
            if start is not None and max(row_start, source) < start <= offset:
                return source
    return offset


def _target(code: bytes, offset: int, control: Control) -> int | None:
    found = decoded(AARCH64, code, offset)
    return found.target if found and found.control is control else None


CONVENTIONS = Conventions(
    root_register=AARCH64.register("x26"),
    root_bias=256,
    bytecode_registers=(AARCH64.register("x20"), AARCH64.register("x19")),
    code_alignment=32,
    # Above the frame record and ten saved registers.
    regexp_argument=Slot(96),
    regexp_passed=tuple(Slot(offset, from_sp=True) for offset in (0, 24, 8)),
    # `mov sp, fp; ldp fp, lr, [sp], #16`, the dropping of the arguments, and `ret`.
    epilogue=re.compile(rb"(?s)\xbf\x03\x00\x91\xfd\x7b\xc1\xa8(?:....){0,12}?\xc0\x03\x5f\xd6"),
    call_before=_call_before,
    jumps_past=_jumps_past,
    detour_origin=_detour_origin,
)
