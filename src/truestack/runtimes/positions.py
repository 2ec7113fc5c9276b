"""Turns source positions, expanded into their inlining stacks, into the frames of a profile."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from truestack.formats.positions_file import SourceFunction
from truestack.model.frames import UNRESOLVED, Frame, Function, Owner
from truestack.model.positions import SourceFrame
from truestack.model.reports import Reports
from truestack.runtimes import source_reasons
from truestack.runtimes.ownership import owner_of

FunctionT = TypeVar("FunctionT")


def inlined_frames(
    stack: Sequence[SourceFrame[FunctionT]],
    tier: str | None,
    locate: Callable[[FunctionT, int | None], tuple[Function, int | None, int | None]],
    reports: Reports,
) -> list[Frame]:
    """`locate` gives the function, line and column for a runtime's function and an offset."""
    frames = []
    for depth, (function, offset) in enumerate(stack, 1):
        inlined = depth < len(stack)
        if function is None:
            reports.tally(source_reasons.INLINED_UNDESCRIBED)
            frames.append(UNRESOLVED._replace(inlined=inlined))
        else:
            frames.append(Frame(*locate(function, offset), tier, inlined))
    return frames


def function_of(source: SourceFunction, reports: Reports, holder: object = None) -> Function:
    """`holder` is as for `SourceTexts.keep`."""
    script = source.script
    file = script.name if script else None
    owner = Owner.RUNTIME if source.internal else owner_of(file)
    if script and script.text is not None:
        file = reports.texts.keep(script.name, script.text, holder)
    place = file, source.line, source.column
    return Function(source.name, source.kind, owner, *place, internal=source.internal)


def frames_of(
    stack: Sequence[SourceFrame[SourceFunction]],
    tier: str | None,
    reports: Reports,
    holder: object = None,
) -> list[Frame]:
    def locate(
        source: SourceFunction, offset: int | None
    ) -> tuple[Function, int | None, int | None]:
        return function_of(source, reports, holder), *source.locate(offset)

    return inlined_frames(stack, tier, locate, reports)
