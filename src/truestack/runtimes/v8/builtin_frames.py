"""The way out of a builtin's frame at each of its instructions."""

import re
from functools import cached_property, lru_cache

from truestack.arch import Architecture
from truestack.model.code import Step
from truestack.unwind import steps
from truestack.unwind.frame_flow import FlowRules, entry_state, framed_state, rule_for

# Builtins that are jumped to with a JavaScript frame standing. V8 defines them, and its other
# hand-written ones, in src/builtins/x64/builtins-x64.cc and src/builtins/arm64/builtins-arm64.cc.
_ENTERED_WITH_FRAME = re.compile(
    r"BaselineLeaveFrame|InterpreterEnterAt|BaselineOutOfLinePrologueDeopt|ContinueTo"
    r"|RestartFrameTrampoline|BaselineOrInterpreterEnterAt"
)
# `mov r10, rsp; sub rsp, n; and rsp, -16; mov [rsp], r10`, a call to C, and `mov rsp, [rsp]`:
# MacroAssembler::PrepareCallCFunction, in src/codegen/x64/macro-assembler-x64.cc.
_ALIGNED_CALL = re.compile(
    rb"(?s)(?:\x49\x89\xe2|\x4c\x8b\xd4)\x48\x83\xec.\x48\x83\xe4\xf0\x4c\x89\x14\x24"
    rb"(.*?\x48\x8b\x24\x24)"
)
# `xor r11d, r11d`, and a loop of `mov r10, [r8+r11*8]; mov [rsp+r11*8], r10` and its test:
# MacroAssembler::InvokePrologue, in the same file, makes room for missing arguments.
_UPWARD_COPY = re.compile(
    rb"\x45\x33\xdb\x4f\x8b\x14\xd8\x4e\x89\x14\xdc(\x49\xff\xc3\x4d\x3b\xd9\x7c\xf0)"
)
# DW_OP_breg7 0, DW_OP_deref, DW_OP_const2u; then the number, and DW_OP_plus.
_SAVED_SP_AND, _PLUS = b"\x77\x00\x06\x0a", b"\x22"


class BuiltinFrames:
    """The analyser's states, and what V8's source says where those lose the return address."""

    def __init__(self, arch: Architecture, name: str, code: bytes) -> None:
        self._arch, self._name, self._code = arch, name, code

    def step(self, offset: int, interrupted: bool) -> Step:
        """Unless `interrupted`, `offset` is a return address minus 1."""
        state = self._flow.state_at(offset)
        if state and state.lost:
            if step := self._through_saved_sp(offset):
                return step
            if self._has_copied_return_address(offset):
                state = entry_state(self._arch)._replace(exact=False, caller_fp=state.caller_fp)
            elif self._name == "BaselineOutOfLinePrologue":
                state = self._flow_of_caller.state_at(offset)
        return steps.by_flow(self._arch, state, promised=True)

    @cached_property
    def _flow(self) -> FlowRules:
        entry = framed_state(self._arch) if _ENTERED_WITH_FRAME.match(self._name) else None
        return FlowRules(self._arch, self._code, keeps_frame_pointer=False, entry=entry)

    @cached_property
    def _flow_of_caller(self) -> FlowRules:
        """The prologue may drop its return address, and go on in the baseline function's place."""
        entry = entry_state(self._arch)._replace(sp=2 * self._arch.entry_cfa_offset)
        return FlowRules(self._arch, self._code, keeps_frame_pointer=False, entry=entry)

    def _has_copied_return_address(self, offset: int) -> bool:
        """It is the first word that the loop copies, so after any store it is on top again."""
        loops = _UPWARD_COPY.finditer(self._code)
        return any(loop.start(1) <= offset < loop.end() for loop in loops)

    def _through_saved_sp(self, offset: int) -> Step | None:
        """The deoptimizer's entry calls C without a frame, and keeps its sp on top of the stack."""
        for call in _ALIGNED_CALL.finditer(self._code):
            before = self._flow.state_at(call.start())
            if call.start(1) <= offset < call.end() and before and before.sp and not before.lost:
                expression = _SAVED_SP_AND + (before.sp % 2**16).to_bytes(2, "little") + _PLUS
                rule = rule_for(self._arch, before)._replace(cfa_expression=expression)
                return Step(rule, partial=True)
        return None


@lru_cache(maxsize=4096)
def builtin_frames(arch: Architecture, name: str, code: bytes) -> BuiltinFrames:
    """Shared, since every process of one binary has the same builtins."""
    return BuiltinFrames(arch, name, code)
