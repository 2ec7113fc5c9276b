"""Opens whatever a command is given as a profile: saved ones, recordings and their side files."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from truestack import store
from truestack.analysis.merge import merge
from truestack.errors import FormatError
from truestack.formats.input import Input
from truestack.model.profile import Profile
from truestack.model.reasons import Reason, as_reason
from truestack.pipeline.importing import import_reasons as reasons
from truestack.pipeline.importing.gathering import Found, Gathering
from truestack.pipeline.importing.given_files import GivenFiles
from truestack.pipeline.importing.hybrid_events import join_hybrid_events
from truestack.pipeline.importing.recognise import Format
from truestack.store.soundness import check_joint_length, check_values

if TYPE_CHECKING:
    from truestack.pipeline.importing.original_positions import Positions

_CODE_ONLY = (Format.JITDUMP, Format.POSITIONS, Format.PERF_MAP)
# Warnings after which nobody need be told that the archive around the file is cut too.
_TELL_OF_A_CUT = {
    "cpuprofile-cut-short",
    "import-cut-short",
    "perf-data-damaged",
    "perf-script-cut-short",
    "v8-log-cut-short",
}


def load(paths: Sequence[Path], *, output: Path | None = None) -> Profile:
    """Independent profiles are joined. `-` is standard input, and a folder stands for its files."""
    return merge(load_each(list(dict.fromkeys(paths)), output=output))


def load_each(paths: Sequence[Path], *, output: Path | None = None) -> list[Profile]:
    """A profile for each recording. The files that describe a perf.data's code go with it."""
    with ExitStack() as cleanup:
        gathering = Gathering(cleanup, output)
        profiles = _Loader(gathering, cleanup).profiles(gathering.find(paths))
    if not profiles:
        raise gathering.failure(paths)
    check_joint_length(profiles)
    profiles[0].run.warnings[:0] = gathering.warnings()
    return profiles


class _Loader:
    """Has one file open at a time, and a perf.data's side files while it reads that."""

    def __init__(self, gathering: Gathering, cleanup: ExitStack) -> None:
        self._gathering = gathering
        self._cleanup = cleanup
        self._sides = GivenFiles()

    def profiles(self, found: list[Found]) -> list[Profile]:
        has_perf_data = any(each.kind is Format.PERF_DATA for each in found)
        side_kinds = (*_CODE_ONLY, Format.V8_LOG) if has_perf_data else ()
        sides: dict[Path, Found] = {}
        for each in found:
            if each.kind in side_kinds:
                with self._gathering.reading(each.path):
                    sides[self._add_side_file(each)] = each
        read = [(each, self._read(each)) for each in found if each.kind not in side_kinds]
        profiles = [profile for _, some in read for profile in some]
        warnings = _counted_twice([each for each, some in read if some and each.in_folder])
        unused = [each for plain, each in sides.items() if plain.resolve() not in self._sides.used]
        names = []
        for each in unused:
            # A log with ticks is a recording in its own right.
            alone = self._read(each) if each.kind is Format.V8_LOG else []
            if alone and len(alone[0].samples):
                profiles += alone
            else:
                names.append(each.path.name)
        if names:
            warnings.append(reasons.side_file_unused(file=names[0], more=len(names) - 1))
        if profiles:
            profiles[0].run.warnings += warnings
        return profiles

    def _add_side_file(self, found: Found) -> Path:
        source = found.open(self._cleanup)
        try:
            plain = source.file() if found.kind is Format.JITDUMP else source.text_file()
        finally:
            source.close()
        self._sides.add(plain, found.path.parent, is_named=not found.in_folder)
        return plain

    def _read(self, found: Found) -> list[Profile]:
        """The file's profile, or none if it cannot be read."""
        with self._gathering.reading(found.path), ExitStack() as cleanup:
            if found.kind in _CODE_ONLY:
                raise FormatError(_only_names_code(found))
            source = found.open(cleanup)
            if found.kind is Format.PROFILE:
                return [store.parse(source.file().read_bytes(), source.name)]
            profile = _import(source, found.kind, self._sides)
            warnings = profile.run.warnings
            if source.is_cut and _TELL_OF_A_CUT.isdisjoint(as_reason(w).code for w in warnings):
                warnings.append(reasons.ARCHIVE_CUT_SHORT(file=source.name))
            check_values(profile)
            join_hybrid_events(profile)
            return [self._positions.corrected(profile)]
        return []

    @cached_property
    def _positions(self) -> "Positions":
        from truestack.pipeline.importing.original_positions import Positions

        return Positions()


def _import(source: Input, kind: Format, sides: GivenFiles) -> Profile:
    """Each importer is loaded on demand, so that a saved profile opens quickly."""
    name = kind.name.lower()
    importer: Callable[..., Profile] = getattr(
        import_module(f"{__package__}.from_{name}"), f"import_{name}"
    )
    if kind is Format.V8_LOG:
        return importer(chunk.encode() for chunk in source.text())
    return importer(source, sides) if kind is Format.PERF_DATA else importer(source)


def _counted_twice(found: list[Found]) -> list[Reason]:
    saved = {each.path.parent for each in found if each.kind is Format.PROFILE}
    others = {each.path.parent for each in found if each.kind is not Format.PROFILE}
    return [reasons.COUNTED_TWICE(folder=folder) for folder in sorted(saved & others)]


def _only_names_code(found: Found) -> str:
    advice = f"give it with its recording: truestack import perf.data {found.path}"
    if found.kind is Format.JITDUMP:
        advice += "\n(`truestack check` and `truestack dump` read one alone)"
    return f"a {found.kind.value} describes code and holds no samples; {advice}"
