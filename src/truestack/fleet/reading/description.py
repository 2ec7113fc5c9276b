"""The `Run` of many windows: how they were recorded, and what is missing from them."""

import json

import msgspec

from truestack.analysis.comparison_reasons import MIXED_RATES
from truestack.analysis.joining import join_windows, once_each
from truestack.fleet import layout
from truestack.fleet.catalog import Span
from truestack.fleet.reading import reading_reasons as reasons
from truestack.fleet.reading.choice import Choice
from truestack.model.builder import ProfileBuilder
from truestack.model.profile import Run
from truestack.model.reasons import Reason
from truestack.model.reasons_catalog import from_json
from truestack.model.shapes import SeenShapes, Spot, add_shapes
from truestack.model.wall_time import Quota
from truestack.store.reading import run_from_document

# A watcher's windows meet exactly, but for a clock that is being set.
SHORTEST_GAP_NS = 500_000_000
_MOST_RUNS = 200
_MOST_SHAPES = 10_000
_MOST_WORDINGS_OF_A_CODE = 3
# Each watcher tells of its own, and `dropped` gives the sum.
_TOLD_BY_ONE_WATCHER = "windows-dropped"

GAPS = f"""
    SELECT service, host, reached_ns AS start_ns, start_ns AS end_ns
    FROM (SELECT service, host, start_ns, max(end_ns) OVER (PARTITION BY service, host
            ORDER BY start_ns, end_ns
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS reached_ns
        FROM chosen) AS w
    WHERE w.start_ns - reached_ns >= {SHORTEST_GAP_NS}"""


def describe(choice: Choice, *, summed: bool) -> Run:
    documents = choice.fetch(
        f"""SELECT run FROM (SELECT run, max(end_ns) AS last_ns FROM chosen GROUP BY run
            ORDER BY last_ns DESC LIMIT {_MOST_RUNS}) ORDER BY last_ns, run"""
    )
    runs = [run_from_document(json.loads(document)) for (document,) in documents]
    run = join_windows([ProfileBuilder(each).build() for each in runs]).run
    since, until = choice.span if summed else Span()
    [(start, end, windows, hosts, watchers, cpu, run.lost, run.throttled)] = choice.fetch(
        f"""SELECT greatest(min(start_ns), {since}), least(max(end_ns), {until}), count(*),
            count(DISTINCT host), count(DISTINCT watcher),
            if(count(cpu_ns) = count(*), sum(cpu_ns * coalesce(
                (least(end_ns, {until}) - greatest(start_ns, {since}))
                / nullif(end_ns - start_ns, 0), 1)), NULL),
            sum(lost), sum(throttled) FROM chosen"""
    )
    run.started, run.wall_ns, run.pauses, run.summed = start / 1e9, end - start, {}, summed
    run.cpu_ns = None if cpu is None else round(cpu)
    run.exit_status = run.exit_status if watchers == 1 else None
    for cpus, throttled in choice.fetch(
        """SELECT quota_cpus, sum(quota_throttled_ns) AS ns FROM chosen WHERE quota_cpus > 0
            GROUP BY ALL ORDER BY ns DESC LIMIT 1"""
    ):
        run.quota = Quota(cpus, throttled)
    run.warnings = [*missing(choice), *_remarks(choice, is_warning=True)]
    run.notes = [
        reasons.windows_read(windows=windows, hosts=hosts, start=run.started, end=end / 1e9),
        *several_services(choice),
        *[MIXED_RATES] * (len({each.rate_hz for each in runs}) > 1),
        *_remarks(choice, is_warning=False),
    ]
    return run


def several_services(choice: Choice) -> list[Reason]:
    services = {dict(labels).get("service") for labels in choice.origins.values()}
    return [reasons.SEVERAL_SERVICES(services=len(services))] if len(services) > 1 else []


def shapes(choice: Choice) -> dict[Spot, SeenShapes]:
    known: dict[Spot, SeenShapes] = {}
    for (text,) in choice.fetch(
        f"""SELECT text FROM (SELECT unnest(shapes) AS text FROM chosen)
            GROUP BY text ORDER BY count(*) DESC, text LIMIT {_MOST_SHAPES}"""
    ):
        add_shapes(known, dict([msgspec.convert(json.loads(text), tuple[Spot, SeenShapes])]))
    return known


def skipped(choice: Choice) -> list[Reason]:
    if not choice.skipped:
        return []
    # Samples that are missing matter more than a text that is.
    key = min(choice.skipped, key=lambda each: (each.startswith(layout.SOURCES), each))
    file, more = f"{choice.place.location}/{key}", len(choice.skipped) - 1
    return [reasons.files_skipped(file=file, cause=choice.skipped[key], more=more)]


def missing(choice: Choice) -> list[Reason]:
    found = skipped(choice)
    for gaps, total, host, start, longest in choice.fetch(
        f"""SELECT count(*) OVER (), sum(ns) OVER (), host, start_ns, ns
            FROM (SELECT *, end_ns - start_ns AS ns FROM ({GAPS}))
            ORDER BY ns DESC, start_ns, host LIMIT 1"""
    ):
        found.append(
            reasons.window_gaps(
                gaps=gaps, seconds=total / 1e9, host=host, start=start / 1e9, longest=longest / 1e9
            )
        )
    [(dropped, hosts)] = choice.fetch(
        "SELECT sum(dropped), count(DISTINCT host) FROM chosen WHERE dropped > 0"
    )
    if dropped:
        found.append(reasons.windows_never_stored(windows=dropped, hosts=hosts))
    return found


def _remarks(choice: Choice, *, is_warning: bool) -> list[Reason]:
    """The latest few of each code. Of those that differ only in a count, the last."""
    found = choice.fetch(
        f"""SELECT reason FROM (SELECT r.code, r.reason, max(end_ns) AS last_ns
                FROM (SELECT end_ns, unnest(remarks) AS r FROM chosen)
                WHERE r.is_warning = {is_warning} AND r.code <> '{_TOLD_BY_ONE_WATCHER}'
                GROUP BY ALL)
            QUALIFY row_number() OVER (PARTITION BY code ORDER BY last_ns DESC, reason)
                <= {_MOST_WORDINGS_OF_A_CODE}
            ORDER BY last_ns, reason"""
    )
    return once_each(from_json(json.loads(reason)) for (reason,) in found)
