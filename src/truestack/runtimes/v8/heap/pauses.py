"""The collections between two accounts of a heap, if those bear each other out."""

from truestack.model.memory import Collection, Gauge
from truestack.runtimes.heap_meter import Level, Pauses
from truestack.runtimes.v8.heap.memory import UnreadableError
from truestack.runtimes.v8.heap.tracer import RING_LENGTH, Account, Event

# The totals have each pause in whole microseconds.
_ROUNDING_NS = 2000


def between(before: Account, after: Account) -> tuple[list[Pauses], list[Level]]:
    """V8 keeps counts, total times and its latest collections apart, and they must agree.

    Raises UnreadableError if they do not, as for another layout or in the midst of an update.
    """
    events = [event for event in after.events if event.end > before.until]
    levels = [level for event in events for level in _levels(event, event.end)]
    known = [_timed(each.start, each.end - each.start, each.is_major) for each in events]
    latest = events[-1].start if events else after.until

    def untimed(span: int, number: int, kind: Collection) -> Pauses:
        error = max(latest - before.until - span, 0)
        return Pauses(before.until, span, span // number, error, number, kind)

    rings = _other_majors(before, after, events)
    is_last_known = any(each.is_major and each.end >= after.last_major_end for each in events)
    if len(rings) == 1 and not is_last_known and after.last_major_end > before.until:
        used, span = rings[0].pop()
        known.append(_timed(after.last_major_end - span, span, is_major=True))
        levels.append(Level(after.last_major_end, Gauge.HEAP_LIVE, used))
    known += [untimed(span, 1, Collection.MAJOR) for ring in rings for _, span in ring]

    rest = []
    for kind, number, span in (
        (Collection.MINOR, after.minors - before.minors, after.minor_ns - before.minor_ns),
        (Collection.MAJOR, after.majors - before.majors, after.major_ns - before.major_ns),
    ):
        own = [each.span for each in known if each.kind is kind]
        number, span = number - len(own), span - sum(own)
        if number > 0 and 0 < span <= latest - before.until + _ROUNDING_NS * len(own):
            rest.append(untimed(span, number, kind))
        elif number or abs(span) > _ROUNDING_NS * len(own):
            raise UnreadableError("the totals disagree")
    if rest and not events:
        raise UnreadableError("collections without an event")
    return known + rest, levels


def levels_at(account: Account, time: int) -> list[Level]:
    """As the last collection left them, however long ago."""
    return _levels(account.events[-1], time) if account.events else []


def _levels(event: Event, time: int) -> list[Level]:
    levels = [Level(time, Gauge.HEAP_SIZE, event.size), Level(time, Gauge.HEAP_USED, event.used)]
    return levels + [Level(time, Gauge.HEAP_LIVE, event.used)] * event.is_major


def _timed(start: int, span: int, is_major: bool) -> Pauses:
    return Pauses(start, span, span, 0, 1, Collection.MAJOR if is_major else Collection.MINOR)


def _other_majors(
    before: Account, after: Account, events: list[Event]
) -> list[list[tuple[int, int]]]:
    """The new entries that are not among `events`, of each ring that has some and lost none."""
    rings = [
        list(new.entries[len(new.entries) - (new.position - old.position) % RING_LENGTH :])
        for old, new in zip(before.rings, after.rings, strict=True)
    ]
    if sum(map(len, rings)) != after.majors - before.majors:
        return []
    for event in (each for each in events if each.is_major):
        matches = (
            (ring, entry)
            for ring in rings
            for entry in ring
            if entry[0] == event.used and abs(entry[1] - (event.end - event.start)) <= _ROUNDING_NS
        )
        if (found := next(matches, None)) is None:
            raise UnreadableError("a major collection is in no ring")
        found[0].remove(found[1])
    return [ring for ring in rings if ring]
