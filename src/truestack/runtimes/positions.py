"""Turns source positions, expanded into their inlining stacks, into the frames of a profile."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from truestack.formats.positions_file import SourceFunction
from truestack.model.builder import ProfileBuilder
from truestack.model.frames import UNRESOLVED, Frame, Function, Owner
from truestack.model.positions import SourceFrame
from truestack.model.source_versions import keep_source
from truestack.runtimes.owners import owner_of

FunctionT = TypeVar("FunctionT")

_DANGLING = "places name an inlined function that the runtime never described"


def inlined_frames(
    stack: Sequence[SourceFrame[FunctionT]],
    tier: str | None,
    locate: Callable[[FunctionT, int | None], tuple[Function, int | None, int | None]],
    builder: ProfileBuilder,
) -> list[Frame]:
    """`locate` gives the function, line and column for a runtime's function and an offset."""
    frames = []
    for depth, (function, offset) in enumerate(stack, 1):
        inlined = depth < len(stack)
        if function is None:
            builder.tally(f"{_DANGLING}; it is shown as {UNRESOLVED.function.name}.")
            frames.append(UNRESOLVED._replace(inlined=inlined))
        else:
            frames.append(Frame(*locate(function, offset), tier, inlined))
    return frames


def function_of(source: SourceFunction, builder: ProfileBuilder) -> Function:
    script = source.script
    file = script.name if script else None
    owner = Owner.RUNTIME if source.internal else owner_of(file)
    if script and script.text is not None:
        file = keep_source(builder, script.name, script.text)
    place = file, source.line, source.column
    return Function(source.name, source.kind, owner, *place, internal=source.internal)


def frames_of(
    stack: Sequence[SourceFrame[SourceFunction]], tier: str | None, builder: ProfileBuilder
) -> list[Frame]:
    def locate(
        source: SourceFunction, offset: int | None
    ) -> tuple[Function, int | None, int | None]:
        return function_of(source, builder), *source.locate(offset)

    return inlined_frames(stack, tier, locate, builder)
