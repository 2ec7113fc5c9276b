"""Reads a place into one profile. The engine chooses and sums, so memory follows the answer."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

import truestack.runtimes  # noqa: F401, which declares what the names in a profile mean
from truestack.analysis.moments import Moment
from truestack.analysis.selection import Selection, SelectionError
from truestack.errors import FormatError
from truestack.fleet import catalog, layout
from truestack.fleet.catalog import Span
from truestack.fleet.engine import Connection, EngineError, cause_of, heeding_ctrl_c
from truestack.fleet.places import open_place
from truestack.fleet.reading import reading_reasons as reasons
from truestack.fleet.reading import statements
from truestack.fleet.reading.assembly import Assembly
from truestack.fleet.reading.choice import WINDOW_LABEL, Choice
from truestack.fleet.reading.description import describe, shapes, skipped
from truestack.fleet.reading.rows import Rows
from truestack.fleet.reading.statements import Grain
from truestack.fleet.reading.tasks import Tasks
from truestack.model.builder import ProfileBuilder
from truestack.model.profile import Profile
from truestack.store.soundness import check_references, check_values

__all__ = ["Fleet", "Grain", "open_fleet"]

# Up to both of these, windows are read in full.
MOST_ROWS_IN_FULL = 500_000
MOST_WINDOWS_IN_FULL = 4000

_EPOCH = datetime.fromtimestamp(0, UTC)
_ANY_GRAIN = Grain()
# What rows that are well formed, and yet make no sense, lead to.
_NONSENSE = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    OverflowError,
    RecursionError,
    msgspec.ValidationError,
)


@contextmanager
def open_fleet(
    location: str | os.PathLike[str], selection: Selection, *, window_ids: Sequence[str] = ()
) -> Iterator["Fleet"]:
    """The windows that its `since`, `until` and `labels` choose, of which there may be none."""
    labels = [*selection.labels, *((WINDOW_LABEL, each) for each in window_ids)]
    now_ns, widest = time.time_ns(), Span()
    span = Span(
        *(
            default if moment is None else min(max(_date_ns(moment, now_ns), 0), widest.until_ns)
            for moment, default in zip((selection.since, selection.until), widest, strict=True)
        )
    )
    if span.since_ns >= span.until_ns:
        raise SelectionError("the chosen time does not end after it starts")
    with heeding_ctrl_c(), closing(Choice(open_place(location), span, labels)) as choice:
        with _reading(choice):
            selection = choice.attempt(lambda: _with_seconds_as_dates(choice, selection))
            choice.attempt(lambda: None)
        yield Fleet(choice, selection)


class Fleet:
    def __init__(self, choice: Choice, selection: Selection) -> None:
        self.choice, self._selection = choice, selection
        # The filters that are left to apply to the last `profile`.
        self.rest = selection

    @property
    def connection(self) -> Connection:
        """It has the table `chosen`, which `Choice` describes."""
        return self.choice.connection

    def profile(self, grain: Grain = _ANY_GRAIN) -> Profile:
        """Its times count from the first window, and gaps stay open."""
        with _reading(self.choice):
            return self.choice.attempt(lambda: self._profile(grain))

    def _profile(self, grain: Grain) -> Profile:
        choice, selection = self.choice, self._selection
        [(start_ns,)] = choice.fetch("SELECT min(start_ns) FROM chosen")
        if start_ns is None:
            raise SelectionError(_why_none(choice))
        summed = grain.part is not None or _are_many(choice)
        builder = ProfileBuilder(describe(choice, summed=summed))
        builder.shapes |= shapes(choice)
        known_faults = skipped(choice)
        self.rest = replace(selection, since=None, until=None, labels=tuple(choice.other_labels))
        if summed:
            finest_ns = min(filter(None, (grain.step_ns, grain.finest_ns)), default=None)
            rows, start_ns = Rows(choice, finest_ns), max(start_ns, choice.span.since_ns)
            picks_threads = selection.processes or selection.threads
            tasks = Tasks(choice, rows, builder, None if picks_threads else grain.apart)
            if picks_threads:
                tasks.narrow(selection)
        else:
            rows = Rows(choice, 1, clips=False)
            tasks = Tasks(choice, rows, builder, None)
            self.rest = replace(self.rest, **_as_times(choice.span, start_ns))
        assembly = Assembly(choice, rows, builder, tasks, grain.part is not None)
        if summed:
            end_ns = start_ns + (builder.run.wall_ns or 0)
            found = statements.in_sums(choice, rows, grain, start_ns, end_ns)
            pooled = tasks.process_count * tasks.is_pooled
            builder.run.notes[1:1] = [reasons.windows_summed(pooled=pooled), *found.notes]
        else:
            found = statements.in_full(choice, rows)
        profile = assembly.profile(found.statements, start_ns)
        profile.run.warnings[: len(known_faults)] = skipped(choice)
        check_references(profile)
        check_values(profile)
        return profile


@contextmanager
def _reading(choice: Choice) -> Iterator[None]:
    try:
        yield
    except EngineError as error:
        raise FormatError(f"cannot read {choice.place.location}: {cause_of(error)}") from error
    except _NONSENSE as error:
        cause = ascii(error)[:200]
        raise FormatError(f"a window of {choice.place.location} makes no sense: {cause}") from error


def _are_many(choice: Choice) -> bool:
    [(windows, rows)] = choice.fetch("SELECT count(*), sum(row_count) FROM chosen")
    return bool(windows > MOST_WINDOWS_IN_FULL or (windows > 1 and rows > MOST_ROWS_IN_FULL))


def _with_seconds_as_dates(choice: Choice, selection: Selection) -> Selection:
    """Sums cannot be cut by `--time`, so it chooses among the windows, as a report suggests."""
    first, last = selection.start_ns, selection.end_ns
    if (first is None and last is None) or not _are_many(choice):
        return selection
    [(start_ns,)] = choice.fetch("SELECT min(start_ns) FROM chosen")
    start_ns, until_ns = max(start_ns, choice.span.since_ns), choice.span.until_ns
    until_ns = until_ns if last is None else min(start_ns + last, until_ns)
    choice.narrow(Span(min(start_ns + (first or 0), until_ns), until_ns))
    return replace(selection, start_ns=None, end_ns=None)


def _date_ns(moment: Moment, now_ns: int) -> int:
    """A place has no start to count from, so a length is that long ago."""
    if isinstance(moment, datetime):
        return (moment.astimezone(UTC) - _EPOCH) // timedelta(microseconds=1) * 1000
    return now_ns - moment


def _as_times(span: Span, start_ns: int) -> dict[str, Any]:
    bounds = zip(("since", "until"), span, Span(), strict=True)
    return {name: bound - start_ns for name, bound, widest in bounds if bound != widest}


def _why_none(choice: Choice) -> str:
    place = choice.place
    # A stranger's file among the windows is not why none was chosen.
    if any(map(layout.parse, choice.skipped)):
        return f"no window of {place.location} can be read. {skipped(choice)[0]}"
    dates = [day.date for day in catalog.days(place, catalog.services(place))]
    if not dates:
        return f"{place.location} holds no windows yet"
    days = dates[0] if dates[0] == dates[-1] else f"{dates[0]} to {dates[-1]}"
    return f"no window passes these filters; {place.location} has windows of {days} (UTC)"
