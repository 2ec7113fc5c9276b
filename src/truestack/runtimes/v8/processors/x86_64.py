"""V8 on x86-64, from src/codegen/x64/ and src/regexp/x64/."""

import re
from collections.abc import Iterator

from truestack.arch import X86_64
from truestack.model.code import Slot
from truestack.runtimes.v8.processors.conventions import LONGEST_DETOUR, Call, Conventions

# Of an address or a register; and of a word at a short or a long distance from a register.
_CALL = re.compile(rb"(?s)(?:\xe8(....)|\xff[\xd0-\xd7])\Z")
_CALL_THROUGH_MEMORY = re.compile(rb"(?s)\xff(?:[\x50-\x57].|[\x90-\x97]....)\Z")
_LONGEST_CALL = 6
# A conditional jump or a plain one, forwards by less than 16 MB.
_FAR_JUMP = re.compile(rb"(?s)(?=(\x0f[\x80-\x8f]|\xe9)(...)\x00)")
_CONDITIONAL_JUMP, _CONDITIONAL_JUMP_BYTES = re.compile(rb"(?s)\x0f[\x80-\x8f](...)\x00"), 6
# Long or short.
_JUMP_BACK = re.compile(rb"(?s)\xe9(?=(...\xff))|\xeb(?=([\x80-\xff]))")


def _call_before(code: bytes, offset: int) -> Call | None:
    start = max(offset - _LONGEST_CALL, 0)
    if call := _CALL.search(code, start, offset):
        return Call(offset + int.from_bytes(call[1], "little", signed=True) if call[1] else None)
    return Call(None, True) if _CALL_THROUGH_MEMORY.search(code, start, offset) else None


def _jumps_past(code: bytes, offset: int) -> Iterator[tuple[int, int]]:
    for jump in _FAR_JUMP.finditer(code, 0, offset):
        end = jump.end(2) + 1
        yield end, end + int.from_bytes(jump[2], "little")


def _detour_origin(code: bytes, offset: int, row_start: int) -> int:
    for back in _JUMP_BACK.finditer(code, offset, offset + LONGEST_DETOUR):
        distance = back[1] or back[2]
        resumes = back.end() + len(distance) + int.from_bytes(distance, "little", signed=True)
        source = resumes - _CONDITIONAL_JUMP_BYTES
        jump = _CONDITIONAL_JUMP.match(code, source) if source >= 0 else None
        if jump and row_start < resumes + int.from_bytes(jump[1], "little") <= offset:
            return source
    return offset


CONVENTIONS = Conventions(
    root_register=X86_64.register("r13"),
    root_bias=128,
    bytecode_registers=(X86_64.register("r12"), X86_64.register("r9")),
    code_alignment=64,
    regexp_argument=Slot(32),
    regexp_passed=tuple(Slot(offset, from_sp=True) for offset in (16, 24, 8)),
    # `mov rsp, rbp; pop rbp`, and the two ways to return, with and without surplus arguments.
    epilogue=re.compile(rb"(?s)(?:\x48\x8b\xe5|\x48\x89\xec)\x5d.{0,32}?\xc3"),
    call_before=_call_before,
    jumps_past=_jumps_past,
    detour_origin=_detour_origin,
)
