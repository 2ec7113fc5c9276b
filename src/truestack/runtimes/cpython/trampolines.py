"""CPython calls each Python function through a copy of one small stub, which thus stands for it."""

from collections.abc import Callable, Sequence
from functools import cache

from truestack.arch import AARCH64, X86_64, Architecture
from truestack.model.code import Code, Step
from truestack.model.frames import Frame
from truestack.runtimes.jit_code import DumpedCode
from truestack.unwind import steps
from truestack.unwind.frame_flow import FlowRules, rule_for

_KNOWN = {
    X86_64: (
        "4883ec08 ffd1 4883c408 c3",  # up to 3.13: sub rsp; call rcx; add rsp; ret
        "55 4889e5 ffd1 5d c3",  # with a frame pointer
        "f30f1efa 4883ec08 ffd1 4883c408 c3",  # each after endbr64
        "f30f1efa 55 4889e5 ffd1 5d c3",
    ),
    AARCH64: (
        "fd7bbfa9 fd030091 60003fd6 fd7bc1a8 c0035fd6",
        "3f2303d5 fd7bbfa9 fd030091 60003fd6 fd7bc1a8 bf2303d5 c0035fd6",  # signing its link
    ),
}


def known_shapes(arch: Architecture) -> dict[int, bytes]:
    """By size, which is all that a perf map tells of the code."""
    return {len(code): code for code in map(bytes.fromhex, _KNOWN[arch])}


class Trampoline(Code):
    __slots__ = ("_arch", "_code", "_function", "_name")

    stands_for_described = True

    def __init__(
        self, arch: Architecture, code: bytes, name: str, function: Callable[[str], Frame]
    ) -> None:
        self._arch, self._code, self._name, self._function = arch, code, name, function

    def frames(self, offset: int) -> Sequence[Frame]:
        return [self._function(self._name)]

    def step(self, offset: int, interrupted: bool) -> Step:
        return step_in(self._arch, self._code, offset)


class DumpedTrampoline(DumpedCode):
    stands_for_described = True


@cache
def step_in(arch: Architecture, code: bytes, offset: int) -> Step:
    state = FlowRules(arch, code, keeps_frame_pointer=False).state_at(offset)
    # The stub touches no other register, and the C code around it may need any of them.
    return Step(rule_for(arch, state)) if state else steps.by_frame_pointer(arch, promised=False)
