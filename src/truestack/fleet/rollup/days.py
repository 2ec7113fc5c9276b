"""Rolls up a day without a lock.

Each window is at all times in its own file, in a finished batch, or in both: a batch counts from
the moment that its done.json is written, and only windows that it lists are removed after that.
"""

import heapq
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from truestack.fleet import engine, layout
from truestack.fleet.catalog import Batch, Day
from truestack.fleet.layout import WindowKey
from truestack.fleet.places import Place
from truestack.fleet.rollup.batches import LONGEST_BUILD_S, Batches
from truestack.fleet.rollup.builder import Builder, BuildError
from truestack.fleet.tables import DUCKDB, daily_tables


@dataclass
class Outcome:
    # Windows that this run put in a batch.
    rolled: int = 0
    # Those whose files were left over from a batch that was finished already.
    cleared: int = 0
    damaged: int = 0


def roll_up(place: Place, day: Day, builder: Builder, warn: Callable[[str], None]) -> Outcome:
    outcome, last = Outcome(), ""
    with engine.heeding_ctrl_c(), engine.connect() as connection:
        batches = Batches(place, day, connection, warn)
        batches.tidy()
        # The earliest first, so that each batch is of few hours and its sums are few.
        while keys := heapq.nsmallest(builder.most_windows, _windows(place, day, last)):
            ids = {key: key.rsplit("-", 2)[1] for key in keys}
            old = batches.covered(ids.values())
            # A window may be here under two names.
            fresh = sorted({ids[key]: key for key in keys if ids[key] not in old}.values())
            new = _add_batch(place, batches, builder, {key: ids[key] for key in fresh})
            if new is None:
                continue
            place.delete(key for key in keys if ids[key] in old or ids[key] in new)
            outcome.rolled += len(new)
            outcome.cleared += len(old)
            for key in fresh:
                if ids[key] not in new and place.stat(key):
                    outcome.damaged += 1
                    warn(f"skipped {key}, which is damaged")
            last = keys[-1]
    return outcome


def _windows(place: Place, day: Day, after: str) -> Iterator[str]:
    for entry in place.list(day.folder(layout.WINDOWS)):
        if entry.key > after and isinstance(layout.parse(entry.key), WindowKey):
            yield entry.key


def _add_batch(
    place: Place, batches: Batches, builder: Builder, ids: dict[str, str]
) -> set[str] | None:
    """Returns the windows that it covers, or None if others have taken some of them meanwhile."""
    if not ids:
        return set()
    done, started, is_kept = batches.new(), time.time(), False
    try:
        try:
            builder.build(place, list(ids), done)
        except BuildError:
            if sum(key in ids for key in _windows(place, batches.day, "")) < len(ids):
                return None
            raise
        if batches.covered(ids.values()):
            return None
        if not (batch := batches.written(done)).parts:
            return set()
        inside = _checked(batches, batch)
        if time.time() - started > LONGEST_BUILD_S:
            raise BuildError(f"a batch took over {LONGEST_BUILD_S // 3600} hours; use --spark")
        # Even a write that seems to fail may have finished it, and others then rely on it.
        is_kept = True
    finally:
        if not is_kept:
            batches.remove(done)
    if not batches.finish(batch):
        batches.remove(done)
        raise BuildError("its tables were removed as they were written")
    return inside


def _checked(batches: Batches, batch: Batch) -> set[str]:
    inside = batches.listed(batch)
    if not inside or batch.parts.keys() != daily_tables(DUCKDB).keys():
        raise BuildError("its tables were removed as they were written")
    return inside
