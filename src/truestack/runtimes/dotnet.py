"""The .NET runtime, whose jitdump and perf map give each method's signature and tier."""

import os
import re
from collections.abc import Sequence
from functools import cached_property

from truestack.arch import X86_64
from truestack.model.code import Code, Step
from truestack.model.frames import Frame, Function, Kind, Owner, as_machinery
from truestack.runtimes import guest_reasons
from truestack.runtimes.guest import SwitchedGuest
from truestack.runtimes.jitdump import Dumped
from truestack.runtimes.runtime import Coverage
from truestack.runtimes.target import Host
from truestack.unwind import steps
from truestack.unwind.flow.analyser import FrameFacts, explore
from truestack.unwind.flow.states import WORD, Control
from truestack.unwind.frame_flow import FlowRules, FrameState, entry_state, framed_state

# src/coreclr/vm/perfmap.cpp
_NAME = re.compile(
    r"stub(?:<\d+>)? (?P<stub>\w+<.*>)"
    r"|(?P<signature>.*? \[(?P<assembly>[^] ]+)\] (?P<method>.+?::.+?)\(.*\))"
    r"(?:\[(?P<tier>[-\w]+)\])?"
)
# Each of these blocks holds many stubs, none of which touches the stack.
_FRAMELESS = re.compile(
    r"\w+<(?:MethodCallThunk|JumpStub|VSD_(?:Dispatch|VTable)Stub|JIT_CopiedWriteBarriers)>"
)
_FIRST_TIERS = ("QuickJitted", "InstrumentedTier", "Tier0", "Tier0Instrumented")
_TIERS_WITHOUT_INLINING = (*_FIRST_TIERS, "MinOptJitted")
# push rbp; sub rsp, SIZE
_FIRST_TIER_PROLOGUE = re.compile(rb"\x55\x48(?:\x83\xec(.)|\x81\xec(....))", re.DOTALL)
_LARGER_THAN_ANY_FRAME = 1 << 20
_LIBRARIES = {
    "libcoreclr.so": Owner.RUNTIME,
    "libclrjit.so": Owner.COMPILER,
    "libclrgc.so": Owner.GC,
    "libclrgcexp.so": Owner.GC,
}


class _WithOneStep(Code):
    def __init__(self, frame: Frame, step: Step) -> None:
        self._frame, self._step = frame, step

    def frames(self, offset: int) -> Sequence[Frame]:
        return [self._frame]

    def step(self, offset: int, interrupted: bool) -> Step:
        return self._step


class _ReplacedOnStack(Code):
    """A running loop jumps into this code, which builds its frame below that of the first tier.

    Its frame pointer leads to a copy of its caller's, with no true return address beside it.
    """

    def __init__(self, frame: Frame, instructions: bytes, first_tier_sizes: set[int]) -> None:
        self._frame, self._instructions, self._sizes = frame, instructions, first_tier_sizes

    def frames(self, offset: int) -> Sequence[Frame]:
        return [self._frame]

    def step(self, offset: int, interrupted: bool) -> Step:
        return steps.by_flow(X86_64, self._flow and self._flow.state_at(offset), promised=False)

    @cached_property
    def _flow(self) -> FlowRules | None:
        sizes = self._sizes_by_epilogues() or self._sizes
        if len(sizes) != 1:
            return None
        entry = _entered_below(*sizes)
        return FlowRules(X86_64, self._instructions, keeps_frame_pointer=False, entry=entry)

    def _sizes_by_epilogues(self) -> set[int]:
        """An epilogue frees both frames, so it shows by how much a supposed size is too large."""
        facts = FrameFacts(X86_64, _entered_below(_LARGER_THAN_ANY_FRAME))
        reached = explore(X86_64, self._instructions, {0: facts})[0].values()
        at_returns = (each.facts.state for each in reached if each.control is Control.RETURN)
        return {_LARGER_THAN_ANY_FRAME + WORD - at.sp for at in at_returns if at and at.sp}


def _entered_below(size: int) -> FrameState:
    """Below the return address, the caller's frame pointer and the first tier's `size` bytes, the
    runtime leaves a word, as a call would."""
    return framed_state(X86_64)._replace(sp=size + 3 * WORD)


class Dotnet(SwitchedGuest):
    name = "dotnet"
    why_nameless = guest_reasons.DOTNET_NAMELESS
    own_names = _NAME
    longest_dump_lag_ns = 0

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        # By the hash of a signature. For a loop that never returns, nothing else tells them.
        self._first_tier_sizes: dict[int, tuple[int, ...]] = {}

    def frame(self, found: re.Match[str]) -> Frame:
        if found["stub"]:
            return Frame(Function(found["stub"], Kind.BUILTIN, Owner.RUNTIME, internal=True))
        function = Function(found["method"], Kind.JIT, Owner.OWN)
        if (assembly := found["assembly"]).startswith("System."):
            function = function._replace(owner=Owner.RUNTIME)
        elif assembly.startswith("Microsoft."):
            function = function._replace(owner=Owner.DEPENDENCY, package=assembly)
        may_inline = found["tier"] not in _TIERS_WITHOUT_INLINING
        doubt = guest_reasons.DOTNET_MAY_HIDE_INLINED if may_inline else None
        return Frame(function, tier=found["tier"], unsure=doubt)

    def dumped_code(self, dumped: Dumped) -> Code | None:
        if not (found := _NAME.fullmatch(dumped.load.name)):
            return None
        if found["tier"] in _FIRST_TIERS and (size := _FIRST_TIER_PROLOGUE.match(dumped.load.code)):
            key, sizes = hash(found["signature"]), self._first_tier_sizes
            sizes[key] = (*{*sizes.get(key, ()), int.from_bytes(size[1] or size[2], "little")},)
        return self._unusual(found, dumped.load.code) or super().dumped_code(dumped)

    def named_code(self, start: int, size: int, name: str) -> Code | None:
        if not (found := _NAME.fullmatch(name)):
            return None
        instructions = self.host.target.read_memory(start, size) if _is_osr(found) else None
        return self._unusual(found, instructions) or super().named_code(start, size, name)

    def report(self, coverage: Coverage) -> None:
        super().report(coverage)
        if coverage.has_jitdump or coverage.has_perf_map:
            self.host.reports.note(guest_reasons.DOTNET_LIMITS)

    def _unusual(self, found: re.Match[str], instructions: bytes | None) -> Code | None:
        """For code that is not entered by a call to its first byte."""
        arch = self.host.arch
        if _FRAMELESS.fullmatch(found["stub"] or ""):
            step = steps.by_flow(arch, entry_state(arch), promised=True)
            return _WithOneStep(self.frame(found), step)
        if not _is_osr(found):
            return None
        sizes = set(self._first_tier_sizes.get(hash(found["signature"]), ()))
        if instructions and arch is X86_64:
            return _ReplacedOnStack(self.frame(found), instructions, sizes)
        return _WithOneStep(self.frame(found), steps.by_frame_pointer(arch, promised=False))


def _is_osr(found: re.Match[str]) -> bool:
    return "OSR" in (found["tier"] or "")


def classify(frame: Frame) -> Frame | None:
    owner = _LIBRARIES.get(os.path.basename(frame.function.module or ""))
    return as_machinery(frame, owner) if owner else None


SUPPORT = Dotnet.support(r"libcoreclr\.so", classify)
