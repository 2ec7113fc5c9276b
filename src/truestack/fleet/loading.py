"""Opens whatever a command is given to read: profiles, recordings, or places."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from truestack.analysis.merge import merge
from truestack.analysis.selection import Selection, select
from truestack.errors import FormatError
from truestack.fleet.locations import is_place, place_around
from truestack.model.profile import Profile
from truestack.pipeline.importing.load import load, load_each


def load_selected(
    paths: Sequence[Path], selection: Selection, *, apart: Collection[str] | None = ()
) -> tuple[Profile, Selection]:
    """The whole profile, and the filters that are left to apply. `apart` is as in `Grain`."""
    paths = list(dict.fromkeys(paths))
    if not any(map(is_place, paths)):
        with _minding_places(paths):
            return load(paths), selection
    if len(paths) == 1:
        return _read(paths[0], selection, apart)
    rest = replace(selection, since=None, until=None, labels=())
    return merge(load_narrowed(paths, selection, apart=apart)), rest


def load_narrowed(
    paths: Sequence[Path],
    selection: Selection,
    *,
    apart: Collection[str] | None = None,
    output: Path | None = None,
) -> list[Profile]:
    """A profile for each recording or place, of the selection's time and labels."""
    wanted = Selection(since=selection.since, until=selection.until, labels=selection.labels)
    places = [each for each in paths if is_place(each)]
    files = [each for each in paths if each not in places]
    with _minding_places(files):
        loaded = load_each(files, output=output) if files else []
        profiles = [select(each, wanted) for each in loaded]
    return profiles + [select(*_read(each, wanted, apart)) for each in places]


@contextmanager
def _minding_places(paths: Sequence[Path]) -> Iterator[None]:
    """What cannot be read as a profile may have been meant as a place."""
    try:
        yield
    except FormatError as error:
        for path in paths:
            if place := place_around(path):
                raise FormatError(
                    f"{path} is only a part of a place: name {place}, and choose its windows with"
                    " --label, --since and --until"
                ) from error
        if len(paths) == 1 and _is_empty_folder(paths[0]):
            raise FormatError(
                f"{paths[0]} is empty; `truestack watch` stores each window only as it ends"
            ) from error
        raise


def _is_empty_folder(path: Path) -> bool:
    try:
        return not any(path.iterdir())
    except OSError:
        return False


def _read(
    place: Path, selection: Selection, apart: Collection[str] | None
) -> tuple[Profile, Selection]:
    from truestack.fleet.reading.profiles import Grain, open_fleet

    with open_fleet(place, selection) as fleet:
        return fleet.profile(Grain(apart=apart)), fleet.rest
