"""Opens whatever a command is given as a profile: saved ones, recordings and their side files."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from truestack import store
from truestack.analysis.merge import merge
from truestack.errors import FormatError
from truestack.formats.input import Input, display_name
from truestack.model.profile import Profile
from truestack.pipeline.importing.recognise import Format, recognise

_CODE_ONLY = (Format.JITDUMP, Format.POSITIONS, Format.PERF_MAP)


class _Sides(NamedTuple):
    given: list[Path]
    # Resolved paths.
    used: set[Path]


def load(paths: Sequence[Path]) -> Profile:
    """Independent profiles are joined. `-` is standard input."""
    return merge(load_each(list(dict.fromkeys(paths))))


def load_each(paths: Sequence[Path]) -> list[Profile]:
    """A profile for each recording. The files that describe a perf.data's code go with it."""
    with ExitStack() as cleanup:
        found = [_open(path, cleanup) for path in paths]
        has_perf_data = any(kind is Format.PERF_DATA for _, kind in found)
        side_kinds = (*_CODE_ONLY, Format.V8_LOG) if has_perf_data else ()
        side_files: dict[Path, tuple[Input, Format]] = {}
        for source, kind in found:
            with _blaming(source.path):
                if kind in side_kinds:
                    plain = source.file() if kind is Format.JITDUMP else source.text_file()
                    side_files[plain] = source, kind
                elif kind in _CODE_ONLY:
                    raise FormatError(_only_names_code(source, kind))
        sides = _Sides(list(side_files), set())
        profiles = [_read(source, kind, sides) for source, kind in found if kind not in side_kinds]
        for plain, (source, kind) in side_files.items():
            if plain.resolve() in sides.used:
                continue
            # A log with ticks is a recording in its own right.
            if kind is Format.V8_LOG and len((alone := _read(source, kind, sides)).samples):
                profiles.append(alone)
            else:
                profiles[0].run.warnings.append(
                    f"{plain.name} was not used: no recorded process is known to need it."
                )
        return profiles


def _open(path: Path, cleanup: ExitStack) -> tuple[Input, Format]:
    with _blaming(path):
        # `perf record --threads` writes a folder.
        is_perf_folder = (path / "data").is_file()
        if path.is_dir() and not is_perf_folder:
            raise FormatError("it is a folder; give the files in it")
        source = Input(path / "data" if is_perf_folder else path, cleanup)
        return source, recognise(source)


def _read(source: Input, kind: Format, sides: _Sides) -> Profile:
    if kind is Format.PROFILE:
        with _blaming(source.path):
            image = source.file().read_bytes()
        return store.parse(image, source.name)
    with _blaming(source.path):
        profile = _import(source, kind, sides)
    warnings = profile.run.warnings
    if source.is_cut and not any("cut short" in warning for warning in warnings):
        warnings.append(f"{source.name} is cut short or damaged; what unpacked was read.")
    return profile


def _import(source: Input, kind: Format, sides: _Sides) -> Profile:
    """Each importer is loaded on demand, so that a saved profile opens quickly."""
    match kind:
        case Format.PERF_DATA:
            from truestack.pipeline.importing.from_perf_data import import_perf_data

            return import_perf_data(source, sides.given, sides.used)
        case Format.V8_LOG:
            from truestack.pipeline.importing.from_v8_log import import_v8_log

            return import_v8_log(chunk.encode() for chunk in source.text())
        case Format.CPUPROFILE:
            from truestack.pipeline.importing.from_cpuprofile import import_cpuprofile

            return import_cpuprofile(source)
        case Format.PERF_SCRIPT:
            from truestack.pipeline.importing.from_perf_script import import_perf_script

            return import_perf_script(source)
        case _:
            from truestack.pipeline.importing.from_folded import import_folded

            return import_folded(source)


def _only_names_code(source: Input, kind: Format) -> str:
    advice = f"give it with its recording: truestack import perf.data {source.path}"
    if kind is Format.JITDUMP:
        advice += "\n(`truestack check` and `truestack dump` read one alone)"
    return f"a {kind.value} describes code and holds no samples; {advice}"


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except FormatError as error:
        raise FormatError(f"cannot read {display_name(path)}: {error}") from error
    except OSError as error:
        raise FormatError(f"cannot read {display_name(path)}: {error.strerror or error}") from error
