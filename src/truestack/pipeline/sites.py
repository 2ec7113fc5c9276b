"""Works out, once for each address, what the walk needs there."""

from collections.abc import Callable, Sequence
from functools import cache

from truestack.arch import Architecture
from truestack.model.builder import ProfileBuilder
from truestack.model.code import Step
from truestack.model.frames import UNKNOWN, Frame, Function, Kind, Owner
from truestack.model.thread_entries import thread_entry
from truestack.unwind import steps
from truestack.unwind.walk import CompiledStep, Site

UNKNOWN_CODE = Frame(
    Function(UNKNOWN, Kind.JIT, Owner.NATIVE), unsure="nothing describes the code at this address"
)
GUESSED_CALLER = "its caller was found by a rule that nothing guarantees"
NO_FRAME_POINTER = "it keeps no frame pointer here, so the recorded chain may skip its caller"

compiled = cache(CompiledStep)
_NO_STEP = Step(None)


class SiteMaker:
    def __init__(self, arch: Architecture, builder: ProfileBuilder) -> None:
        self.builder = builder
        self._arch = arch

    def site(self, frames: Sequence[Frame], step: Step = _NO_STEP) -> Site:
        in_collector = frames[-1].function.owner is Owner.GC
        return Site(tuple(map(self.builder.frame, frames)), compiled(step), in_collector)

    def unwound(self, frames: Sequence[Frame], step: Step) -> Site:
        return self.site(doubted(frames, GUESSED_CALLER) if step.guessed else frames, step)

    def chained(self, frames: Sequence[Frame], step: Step) -> Site:
        """For an address in a chain that the kernel made by following frame pointers."""
        if (entry := thread_entry(frames[-1].function)) and entry.ends_chain:
            return self.site(frames, steps.AT_ROOT)
        if step.rule is not None and step.rule.cfa_register != self._arch.fp:
            return self.site(doubted(frames, NO_FRAME_POINTER), step)
        return self.unwound(frames, step)


class KernelSites(dict[int, Site]):
    def __init__(self, maker: SiteMaker, name: Callable[[int], Frame]) -> None:
        self._maker, self._name = maker, name

    def __missing__(self, address: int) -> Site:
        site = self[address] = self._maker.site([self._name(address)])
        return site


def all_doubted(frames: Sequence[Frame], why: str) -> list[Frame]:
    return [frame._replace(unsure=why) for frame in frames]


def doubted(frames: Sequence[Frame], why: str) -> list[Frame]:
    """The frames, with the outermost marked unsure unless it is already."""
    return [*frames[:-1], frames[-1]._replace(unsure=frames[-1].unsure or why)]
