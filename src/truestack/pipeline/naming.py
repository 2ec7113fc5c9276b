"""From the locations that a walk yields to frames."""

from collections.abc import Callable, Iterable, Sequence

from truestack.model.code import Code, CodeAddress, Step
from truestack.model.frames import UNKNOWN, Frame, Function, Kind, Owner
from truestack.model.reasons import Reason
from truestack.pipeline.pipeline_reasons import JOINED, UNDESCRIBED
from truestack.unwind.walk import Location

UNKNOWN_CODE = Frame(Function(UNKNOWN, Kind.JIT, Owner.NATIVE), unsure=UNDESCRIBED)


def name_all(locations: Iterable[Location]) -> None:
    """This may read files, so it comes before the sources of their process are closed."""
    for location in locations:
        if location.frames is not None:
            continue
        code = location.code
        frames = (UNKNOWN_CODE,) if code is None else code.frames(location.offset)
        if location.doubt is not None:
            frames = all_doubted(frames, location.doubt)
        elif location.caller_doubt is not None and frames[-1].unsure is None:
            frames = [*frames[:-1], frames[-1]._replace(unsure=location.caller_doubt)]
        location.frames, location.code = tuple(frames), None


def frames_of(location: Location) -> Sequence[Frame]:
    """Once it is named. In the joined part of a stack, a frame without a doubt gets that one."""
    if location.joined_from is None:
        return location.frames or ()
    frames = location.joined_from.frames or ()
    return [frame._replace(unsure=frame.unsure or JOINED) for frame in frames]


def all_doubted(frames: Sequence[Frame], why: Reason) -> list[Frame]:
    return [frame._replace(unsure=why) for frame in frames]


def marker_location(frame: Frame) -> Location:
    location = Location(None, 0)
    location.frames = (frame,)
    return location


class KernelCode(Code):
    """Its offsets are addresses. The kernel walks its own frames."""

    def __init__(self, name: Callable[[int], Frame]) -> None:
        self._name = name

    def locate(self, address: CodeAddress) -> Location:
        return Location(self, address.instruction)

    def frames(self, offset: int) -> Sequence[Frame]:
        return (self._name(offset),)

    def step(self, offset: int, interrupted: bool) -> Step:
        return Step(None)
