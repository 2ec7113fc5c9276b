"""Unwinding rules for code that has no CFI, found by following its instructions."""

from truestack.arch import Architecture
from truestack.model.rules import Rule, Where
from truestack.unwind.flow.analyser import FlowRules
from truestack.unwind.flow.states import FrameState, Shape, entry_state, framed_state

__all__ = [
    "FlowRules",
    "FrameState",
    "Shape",
    "entry_state",
    "frame_pointer_rule",
    "framed_state",
    "holds_no_code",
    "rule_for",
]


def holds_no_code(code: bytes) -> bool:
    """Whether these are the bytes of memory that had yet to be filled: zeros, or x86-64's traps."""
    return bool(code) and (not any(code[:4]) or (len(code) > 1 and not code.strip(b"\xcc")))


def rule_for(arch: Architecture, state: FrameState) -> Rule:
    if state.fp is not None:
        base = arch.fp, state.fp
    else:
        base = state.other_base or (arch.sp, state.sp or 0)
    if state.caller_fp == (arch.fp, Where.IN_REGISTER, arch.fp):
        return Rule(*base, (state.return_address,))
    return Rule(*base, (state.caller_fp, state.return_address))


def frame_pointer_rule(arch: Architecture) -> Rule:
    return rule_for(arch, framed_state(arch))
