"""Erlang's JIT. On x86-64 its code runs on the stack of an Erlang process, which is in its heap."""

import re
from collections.abc import Sequence

from truestack.arch import X86_64
from truestack.model.code import Code, Step
from truestack.model.frames import Frame, Function, Kind, Owner
from truestack.runtimes import guest_reasons
from truestack.runtimes.guest import Guest
from truestack.runtimes.jit_code import FramedSteps
from truestack.runtimes.jitdump import Dumped
from truestack.runtimes.runtime import Coverage
from truestack.unwind import steps
from truestack.unwind.frame_flow import entry_state

# erts/emulator/beam/jit/beam_jit_metadata.cpp. The perf map puts a $ before each.
_NAME = re.compile(
    r"\$?(?:(?P<stub>.+::\w+)|(?P<function>[^:]+:.+/\d+)(?P<way_in>-CodeInfoPrologue)?)"
)
# A process's first function returns to this.
_PROCESS_END = "erts_beamasm:normal_exit/0"
_BUILDS_FRAME = bytes.fromhex("554889e5")
# Through its table of C functions: `call [rip + distance]`.
_CALLS_RUNTIME, _CALL_SIZE = bytes.fromhex("ff15"), 6


class _ErlangCode(Code):
    """Adds to a dump's code what the runtime's conventions tell."""

    def __init__(self, code: Code, found: re.Match[str], instructions: bytes) -> None:
        self._code, self._found, self._instructions = code, found, instructions
        self._framed = FramedSteps(X86_64, lambda: instructions)

    def is_entered_by_return(self, offset: int) -> bool:
        return offset == 0 and self._found[0] == _PROCESS_END

    def frames(self, offset: int) -> Sequence[Frame]:
        return self._code.frames(offset)

    def step(self, offset: int, interrupted: bool) -> Step:
        if self.is_entered_by_return(offset):
            return steps.AT_ROOT
        call = self._instructions[max(0, offset + 1 - _CALL_SIZE) :]
        if not interrupted and (self._found["stub"] or call.startswith(_CALLS_RUNTIME)):
            # It has changed to the scheduler's stack, so its callers are not in the copy.
            return Step(None)
        if self._found["way_in"]:
            return steps.by_flow(X86_64, entry_state(X86_64), promised=True)
        if self._found["function"] and self._instructions.startswith(_BUILDS_FRAME):
            return self._framed.step(offset, interrupted)
        return self._code.step(offset, interrupted)


class Erlang(Guest):
    name = "erlang"
    why_nameless = guest_reasons.ERLANG_NAMELESS
    own_names = _NAME
    # It flushes after each module, before that can run.
    longest_dump_lag_ns = 0

    def frame(self, found: re.Match[str]) -> Frame:
        if found["stub"] or found["function"] == _PROCESS_END:
            name = found["stub"] or _PROCESS_END
            return Frame(Function(name, Kind.BUILTIN, Owner.RUNTIME, internal=True))
        return Frame(Function(found["function"], Kind.JIT, Owner.OWN))

    def dumped_code(self, dumped: Dumped) -> Code | None:
        code, found = super().dumped_code(dumped), _NAME.fullmatch(dumped.load.name)
        if code is None or found is None or self.host.arch is not X86_64:
            return code
        return _ErlangCode(code, found, dumped.load.code)

    def report(self, coverage: Coverage) -> None:
        if coverage.has_jitdump or coverage.has_perf_map:
            self.host.reports.note(guest_reasons.ERLANG_STACKS)


SUPPORT = Erlang.support(r"beam(?:\.\w+)?\.smp")
