"""The statements whose rows become a profile's: every row of a few windows, or sums of many.

Each gives the columns of `tables.event_columns` and `time_ns`, with `track` for `thread_id`, and
`part`. The table `tracks` gives each thread's `own_track`, and the `pooled_track` of its sums.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from truestack.fleet import schema, tables
from truestack.fleet.reading import reading_reasons as reasons
from truestack.fleet.reading.choice import Choice, union
from truestack.fleet.reading.rows import Rows
from truestack.fleet.tables import DUCKDB, SUMS
from truestack.model.reasons import Reason

_MOST_STALLS = 200
_MOST_WINDOWS_FOR_STALLS = 32
_MOST_DEOPTS = 20_000


@dataclass(frozen=True)
class Grain:
    """What stays apart when windows are too many to be read in full."""

    # SQL for a whole number, from `host`, `version`, `origin` and the `start_ns` of a window or
    # of a period of sums. It becomes each sample's label `part`, and even few windows are summed.
    part: str | None = None
    # Times stay apart in steps of this length, which count from the epoch.
    step_ns: int | None = None
    # No sum may span more than this, where `part` looks at `start_ns`.
    finest_ns: int | None = None
    # Keys of origins' labels. None keeps every label, and every process.
    apart: Collection[str] | None = ()


class Queries(NamedTuple):
    # By the name of a table of `schema.EVENTS`. Sums also have `stall_samples` and `readings`.
    statements: dict[str, str]
    notes: list[Reason]


def in_full(choice: Choice, rows: Rows) -> Queries:
    [(watchers,)] = choice.fetch("SELECT count(DISTINCT watcher) FROM chosen")
    statements = {name: rows.events(name) for name in ("deopts", "compilations")}
    for name in schema.EVENTS.keys() - statements.keys():
        found = rows.events(name)
        if "request" in schema.EVENTS[name] and watchers > 1:
            # Each watcher counts its requests from 1.
            found = f"""SELECT * REPLACE (if(request = 0, 0, request + (watcher << 32)) AS request)
                FROM ({found}) JOIN (SELECT window_id, dense_rank() OVER (ORDER BY watcher)
                    AS watcher FROM chosen) USING (window_id)"""
        statements[name] = _on_own_tracks(name, found)
    return Queries(statements, [])


def in_sums(choice: Choice, rows: Rows, grain: Grain, start_ns: int, end_ns: int) -> Queries:
    """A sum has the time at which its step starts."""
    step = f"start_ns - start_ns % {grain.step_ns}" if grain.step_ns else "start_ns * 0"
    step_end = f"least(step_ns + {grain.step_ns}, {end_ns})" if grain.step_ns else end_ns
    notes: list[Reason] = []
    to_sum = {name: rows.to_sum(name) for name in SUMS}
    statements = {}
    if grain.part is None:
        notes += _keep_longest_stalls(choice, rows)
        taken_out = "SELECT * REPLACE (-count AS count, -value AS value) FROM stall_samples"
        to_sum["samples"] = union([to_sum["samples"], taken_out])
        in_stalls = "SELECT * REPLACE (0 AS request) FROM stall_samples"
        statements["stall_samples"] = _on_own_tracks("samples", in_stalls)
        statements["stalls"] = _on_own_tracks("stalls", "FROM kept_stalls")
    fixed = {
        "samples": "0 AS request",
        "stretches": f"{step_end} - greatest(step_ns, {start_ns}) AS span_ns",
        "requests": "0 AS request",
        "collections": "0 AS error_ns",
    }
    for name, sums in SUMS.items():
        statements[
            name
        ] = f"""SELECT * EXCLUDE (step_ns), greatest(step_ns, {start_ns}) AS time_ns, {fixed[name]}
                FROM (SELECT pooled_track AS track, {step} AS step_ns, {_part(grain)} AS part,
                        {", ".join((*sums.keys, sums.aggregates))}
                    FROM ({to_sum[name]}) {_origins(grain)} JOIN tracks USING (thread_id)
                    GROUP BY ALL)
                {"WHERE count > 0" if "count" in sums.added else ""}"""
    last = f"""FROM ({rows.readings()}) {_origins(grain)}
        QUALIFY time_ns = max(time_ns) OVER (PARTITION BY thread_id)"""
    last = f"SELECT * REPLACE (0 AS request) FROM ({last})"
    statements["readings"] = _on_own_tracks("samples", last, _part(grain))
    if grain.part is not None:
        # Parts are for comparing samples, and each further table is another pass over the files.
        del statements["requests"], statements["collections"]
        return Queries(statements, notes)
    levels = tables.telling_levels(rows.memory(), step, DUCKDB)
    statements["memory"] = _on_own_tracks("memory", levels)
    [(deopts,)] = choice.fetch(f"SELECT count(*) FROM ({rows.deopts()})")
    statements["deopts"] = f"FROM ({rows.deopts()}) ORDER BY time_ns DESC LIMIT {_MOST_DEOPTS}"
    if deopts > _MOST_DEOPTS:
        notes.append(reasons.LAST_DEOPTS_KEPT(deopts=deopts, kept=_MOST_DEOPTS))
    return Queries(statements, notes)


def _keep_longest_stalls(choice: Choice, rows: Rows) -> list[Reason]:
    """Makes `kept_stalls` and `stall_samples`, since only its own samples can explain a stall."""
    worst = "FROM chosen WHERE stall_count > 0 ORDER BY longest_stall_ns DESC, window_id"
    windows = choice.windows(
        f"window_id IN (SELECT window_id {worst} LIMIT {_MOST_WINDOWS_FOR_STALLS})"
    )
    choice.connection.execute(
        f"""CREATE OR REPLACE TABLE kept_stalls AS
            FROM ({rows.events("stalls", windows)}) SEMI JOIN tracks USING (thread_id)
            WHERE span_ns >= coalesce(
                (SELECT longest_stall_ns {worst} LIMIT 1 OFFSET {_MOST_WINDOWS_FOR_STALLS}), 0)
            ORDER BY span_ns DESC, time_ns, thread_id LIMIT {_MOST_STALLS}"""
    )
    # A stall is in the window in which it ends, and may have samples in earlier ones.
    during = choice.windows(
        """EXISTS (SELECT 1 FROM kept_stalls AS k WHERE k.origin_id = chosen.origin_id
            AND chosen.start_ns <= k.start_ns AND chosen.end_ns > k.time_ns)"""
    )
    choice.connection.execute(
        f"""CREATE OR REPLACE TABLE stall_samples AS
            SELECT s.* FROM ({rows.events("samples", during)}) AS s SEMI JOIN kept_stalls AS k
                ON s.thread_id = k.thread_id AND s.time_ns < k.time_ns + k.span_ns
                AND s.time_ns + if(metric = 'blocked' AND count = 1, value, 0) >= k.time_ns
            WHERE metric IN ('cpu', 'blocked')"""
    )
    [(stalls, kept)] = choice.fetch(
        "SELECT sum(stall_count), (SELECT count(*) FROM kept_stalls) FROM chosen"
    )
    return [reasons.LONGEST_STALLS_KEPT(stalls=stalls, kept=kept)] if stalls > kept else []


def _on_own_tracks(table: str, rows: str, part: str = "0") -> str:
    columns = ", ".join(name for name in tables.event_columns(table) if name != "thread_id")
    return f"""SELECT own_track AS track, {part} AS part, time_ns, {columns}
        FROM ({rows}) JOIN tracks USING (thread_id)"""


def _part(grain: Grain) -> str:
    return "0" if grain.part is None else f"CAST({grain.part} AS BIGINT)"


def _origins(grain: Grain) -> str:
    origins = "SELECT DISTINCT origin_id, host, version, origin FROM chosen"
    return "" if grain.part is None else f"JOIN ({origins}) USING (origin_id)"
