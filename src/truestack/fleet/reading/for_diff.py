"""Reads the two sides of a comparison from places. The engine sums each into a few parts."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from truestack.analysis.diff import Extent
from truestack.analysis.selection import Selection, SelectionError, select
from truestack.analysis.window_diff import Side, Split
from truestack.fleet.engine import quoted
from truestack.fleet.reading.assembly import PART_LABEL
from truestack.fleet.reading.description import several_services
from truestack.fleet.reading.profiles import Fleet, Grain, open_fleet
from truestack.fleet.reading.splitting import HOST_GROUPS, are_hours_apart, block_edges
from truestack.fleet.tables import HOUR_NS
from truestack.model.metrics import Metric
from truestack.model.profile import Profile

# Two readings of the clock, as for "1h ago" on both sides, differ by less.
_NO_OVERLAP_NS = 10**9
_HOSTS = "SELECT DISTINCT host FROM chosen"


class Wanted(NamedTuple):
    # What messages call this side.
    name: str
    place: str | os.PathLike[str]
    selection: Selection


def read_sides(
    before: Wanted, after: Wanted, choose: Callable[[str, Profile, Selection], Profile]
) -> tuple[Side, Side]:
    """`choose` takes a side's name, its windows and the filters that are left, and applies them."""
    with ExitStack() as stack:
        fleets, extents = [], []
        for wanted in (before, after):
            with _naming(wanted):
                fleets.append(stack.enter_context(open_fleet(wanted.place, wanted.selection)))
                extents.append(_extent(fleets[-1]))
        _refuse_shared_windows(fleets, extents)
        hosts = sorted({host for each in fleets for (host,) in each.choice.fetch(_HOSTS)})
        spans = [(each.start_ns, each.end_ns) for each in extents]
        times = _by_time(block_edges(*spans), HOUR_NS if are_hours_apart(*spans) else 1)
        sides = []
        for wanted, fleet, extent in zip((before, after), fleets, extents, strict=True):
            with _naming(wanted):
                grain = _by_host(fleet, hosts)
                whole = fleet.profile(grain)
            # A change in their mix would look like one in their code.
            whole.run.warnings += several_services(fleet.choice)
            by_host = _split(fleet, grain, choose(wanted.name, whole, fleet.rest))
            by_time = None
            if by_host.profile.metric is not Metric.RETAINED:
                by_time = _split(fleet, times, select(fleet.profile(times), fleet.rest))
            sides.append(Side(extent, by_host, by_time))
            # The other side needs its engine's memory.
            fleet.choice.close()
    return sides[0], sides[1]


@contextmanager
def _naming(wanted: Wanted) -> Iterator[None]:
    try:
        yield
    except SelectionError as error:
        raise SelectionError(f"{wanted.name}: {error}") from error


def _extent(fleet: Fleet) -> Extent:
    [found] = fleet.choice.fetch(
        f"""SELECT count(*), count(DISTINCT host), min(from_ns), max(to_ns), sum(to_ns - from_ns)
            FROM {fleet.choice.clipped}"""
    )
    if not found[0]:
        # This says why there are none.
        fleet.profile()
    return Extent(*found)


def _refuse_shared_windows(fleets: Sequence[Fleet], extents: Sequence[Extent]) -> None:
    first, second = (each.choice for each in fleets)
    overlap_ns = min(each.end_ns for each in extents) - max(each.start_ns for each in extents)
    if (
        first.place.location == second.place.location
        and first.origins.keys() & second.origins.keys()
        and sorted(first.other_labels) == sorted(second.other_labels)
        and overlap_ns > _NO_OVERLAP_NS
    ):
        raise SelectionError(
            "the two sides share windows; tell them apart with --before and --after, as in"
            " --before version=1.4 --after version=1.5"
        )


def _by_host(fleet: Fleet, hosts: Sequence[str]) -> Grain:
    """An enum gives each row its host's rank, where a subquery would hold all rows in memory."""
    fleet.connection.execute(f"CREATE TYPE ranked_host AS ENUM ({', '.join(map(quoted, hosts))})")
    # If files change under the reader, it lists them again and may meet a new host.
    return Grain(part=f"coalesce(enum_code(TRY_CAST(host AS ranked_host)), 0) % {HOST_GROUPS}")


def _by_time(edges: Sequence[int], finest_ns: int) -> Grain:
    passed = " + ".join(f"CAST(start_ns >= {edge} AS INTEGER)" for edge in edges)
    return Grain(part=passed or "0", finest_ns=finest_ns)


def _split(fleet: Fleet, grain: Grain, profile: Profile) -> Split:
    size = "count(DISTINCT host)" if profile.metric is Metric.RETAINED else "sum(to_ns - from_ns)"
    watched = fleet.choice.fetch(
        f"SELECT {grain.part} AS part, {size} FROM {fleet.choice.clipped} GROUP BY part"
    )
    parts = [int(dict(labels).get(PART_LABEL, -1)) for labels in profile.label_sets]
    return Split(profile, parts, dict(watched))
