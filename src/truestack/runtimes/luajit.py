"""LuaJIT, which names its traces only if it was built to."""

from truestack.model.code import Step
from truestack.runtimes import guest_reasons
from truestack.runtimes.guest import Guest


class LuaJit(Guest):
    name = "luajit"
    why_nameless = guest_reasons.LUAJIT_NAMELESS

    def step_without_code(self, address: int, interrupted: bool) -> Step:
        """A trace uses the frame pointer's register for its values."""
        return Step(None)


SUPPORT = LuaJit.support(r"luajit[-.\w]*|libluajit[-.\d]*\.so[.\w]*")
