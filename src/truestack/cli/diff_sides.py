"""What `diff` compares: two profiles, or two parts of what one or two places hold."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import click

from truestack.analysis.diff import Difference, compare
from truestack.analysis.moments import Moment, end_after, parse_moment
from truestack.analysis.noise import DEFAULT_NOISE
from truestack.analysis.selection import Selection, SelectionError, parse_label, select, why_empty
from truestack.analysis.window_diff import compare_windows
from truestack.cli.messages import warn
from truestack.fleet.loading import load_selected
from truestack.fleet.locations import is_place, location_of
from truestack.model.profile import Profile


class Narrowing(NamedTuple):
    """One `--before` or `--after`: a label, or else a range of time."""

    text: str
    label: tuple[str, str] | None = None
    since: Moment | None = None
    until: Moment | None = None


class Side(NamedTuple):
    name: str
    path: Path
    selection: Selection


class Compared(NamedTuple):
    profiles: tuple[Profile, Profile]
    difference: Difference


def parse_narrowing(text: str) -> Narrowing:
    if "=" in text:
        return Narrowing(text, parse_label(text))
    start, dots, end = (each.strip() for each in text.partition(".."))
    if not dots or not (start or end):
        raise ValueError(
            f"{text!r} is no KEY=VALUE such as version=1.4, and no FROM..TO such as"
            " '2h ago..1h ago' or 2030-05-17T14:00.."
        )
    since, until = (parse_moment(each) if each else None for each in (start, end))
    return Narrowing(text, since=since, until=end_after(since, until))


def sides_of(
    paths: tuple[Path, Path | None],
    narrowings: tuple[Sequence[Narrowing], Sequence[Narrowing]],
    shared: Selection,
) -> tuple[Side, Side]:
    first, second = paths
    if second is None and not all(narrowings):
        raise click.UsageError(
            "name two profiles, or choose both sides of one, as in"
            " --before version=1.4 --after version=1.5"
        )

    def side(path: Path, own: Sequence[Narrowing]) -> Side:
        words = [location_of(path)] * (second is not None) + [each.text for each in own]
        return Side(" ".join(words), path, _narrowed(shared, own))

    return side(first, narrowings[0]), side(second or first, narrowings[1])


def compare_sides(
    sides: tuple[Side, Side], *, noise: float | None, shares: bool, internals: bool
) -> Compared:
    if all(is_place(side.path) for side in sides):
        from truestack.fleet.reading.for_diff import Wanted, read_sides

        before, after = read_sides(Wanted(*sides[0]), Wanted(*sides[1]), _selected)
        difference = compare_windows(before, after, noise=noise, shares=shares, internals=internals)
        return Compared((before.by_host.profile, after.by_host.profile), difference)
    old, new = (_selected(each.name, *load_selected([each.path], each.selection)) for each in sides)
    noise = DEFAULT_NOISE if noise is None else noise
    return Compared((old, new), compare(old, new, noise=noise, shares=shares, internals=internals))


def _narrowed(shared: Selection, own: Sequence[Narrowing]) -> Selection:
    """A side's own label or end of a range takes the place of a shared one."""
    labels = [each.label for each in own if each.label]
    ranges = [each for each in own if not each.label]
    if len(ranges) > 1:
        raise click.UsageError(f"a side has one range of time, not {len(ranges)}")
    since, until = (ranges[0].since, ranges[0].until) if ranges else (None, None)
    return replace(
        shared,
        labels=(*(each for each in shared.labels if each[0] not in dict(labels)), *labels),
        since=shared.since if since is None else since,
        until=shared.until if until is None else until,
    )


def _selected(name: str, whole: Profile, selection: Selection) -> Profile:
    try:
        profile = select(whole, selection)
    except SelectionError as error:
        raise SelectionError(f"{name}: {error}") from error
    if reason := why_empty(whole, profile):
        warn([f"{name}: {reason}"])
    return profile
