"""Second mappings of code that a dump describes, such as V8 makes of its builtins.

The dump knows only one of the two copies. And perf takes the lowest mapping of a file for its
start, so a copy below a shared library ruins the unwinding of that whole library.
"""

from collections.abc import Iterator

from truestack.model.events import Mapped
from truestack.tools.inject.perf_recording import Mapping
from truestack.tools.inject.sources import Placement


def second_copies(
    mappings: list[Mapping], placements: list[Placement]
) -> Iterator[tuple[Mapping, list[Placement]]]:
    """Each such mapping of one process, with the placements that the dump lacks."""
    originals: dict[str, Mapped] = {}
    for mapping in mappings:
        if not mapping.is_executable or mapping.has_no_file:
            continue
        copy, original = mapping.event, originals.get(mapping.event.path)
        if original is None or not _is_part(copy, original):
            originals[copy.path] = copy
            continue
        twin = original.start + copy.file_offset - original.file_offset
        if twin != copy.start:
            missing = [
                placement._replace(
                    time=max(placement.time, copy.time), address=placement.address - here + there
                )
                for here, there in ((twin, copy.start), (copy.start, twin))
                for placement in placements
                if here <= placement.address and placement.end <= here + copy.size
            ]
            if missing:
                yield mapping, missing


def _is_part(part: Mapped, whole: Mapped) -> bool:
    skipped = part.file_offset - whole.file_offset
    return part.size < whole.size and 0 <= skipped <= whole.size - part.size
