"""The ways of leaving a frame that has no CFI."""

import re
from functools import cache, lru_cache

from truestack.arch import AARCH64, X86_64, Architecture
from truestack.model.code import Step
from truestack.model.profile import End
from truestack.model.rules import Rule, Saved, Where
from truestack.unwind.frame_flow import FlowRules, FrameState, Shape, frame_pointer_rule, rule_for

AT_ROOT = Step(None, End.ROOT)

# The two instructions that call rt_sigreturn; where above sp the registers are saved; their order.
_SIGNAL_RETURNS = {
    X86_64: (("48c7c00f000000", "0f05"), 40, (*range(8, 16), 5, 4, 6, 3, 1, 0, 2, 7, 16)),
    AARCH64: (("681180d2", "010000d4"), 312, tuple(range(33))),
}
# DW_OP_breg7 with a negative offset, DW_OP_deref, DW_OP_plus_uconst.
_CFA_IN_RED_ZONE = re.compile(rb"\x77[\x40-\x7f]\x06\x23([\x00-\x7f])")
# No frame holds a word above its CFA. glibc's CFI for lazy binding on AArch64 says that it does,
# since it leaves out the pair of registers that the PLT pushed.
_LINK_ABOVE_CFA, _PUSHED_BY_PLT = Saved(AARCH64.return_column, Where.AT_CFA_OFFSET, 8), 16


@cache
def by_frame_pointer(arch: Architecture, *, promised: bool) -> Step:
    return Step(frame_pointer_rule(arch), guessed=not promised, partial=True)


@cache
def by_flow(arch: Architecture, state: FrameState | None, *, promised: bool) -> Step:
    """`promised` says that the code is a runtime's, whose callers all keep frame pointers."""
    if state is None or state.caller_fp.where is Where.UNDEFINED:
        return by_frame_pointer(arch, promised=False)
    if state.return_address.where is Where.UNDEFINED:
        # The frame pointer is still the caller's, and leads past it.
        return by_frame_pointer(arch, promised=promised)._replace(skips_caller=True)
    doubtful = state.inferred or not state.exact
    return Step(rule_for(arch, state), guessed=doubtful and not promised, partial=True)


def by_shape(arch: Architecture, flow: FlowRules, offset: int) -> Step:
    """For JIT code that nothing says is a whole function, or has a frame."""
    by_frame = by_frame_pointer(arch, promised=False)
    if flow.shape is Shape.PART_OF_A_FUNCTION:
        return by_frame
    step = by_flow(arch, flow.state_at(offset), promised=False)
    if flow.shape is Shape.UNCLEAR and step.rule != by_frame.rule:
        return step._replace(guessed=True, otherwise=by_frame)
    return step


@lru_cache(maxsize=1 << 13)
def by_cfi(rule: Rule) -> Step:
    # OpenSSL's AVX2 hashes keep their caller's sp in the red zone, which no sampler copies.
    if in_red_zone := _CFA_IN_RED_ZONE.fullmatch(rule.cfa_expression):
        from_saved_sp = Rule(X86_64.sp, in_red_zone[1][0], rule.saved)
        return Step(from_saved_sp, guessed=True, seeks_saved_sp=True)
    if _LINK_ABOVE_CFA in rule.saved and not rule.signal_frame:
        link = _LINK_ABOVE_CFA._replace(operand=-8)
        return Step(Rule(rule.cfa_register, rule.cfa_offset + _PUSHED_BY_PLT, (link,)))
    return Step(rule)


def signal_returns(arch: Architecture) -> tuple[bytes, int, Step]:
    """The trampoline that a handler returns to, the offset of its second instruction, and its step.

    Some C libraries, and the kernel on AArch64, give it no CFI.
    """
    (first, second), start, order = _SIGNAL_RETURNS[arch]
    saved = sorted(Saved(n, Where.AT_CFA_OFFSET, start + 8 * slot) for slot, n in enumerate(order))
    step = Step(Rule(arch.sp, 0, tuple(saved), signal_frame=True))
    return bytes.fromhex(first + second), len(first) // 2, step
