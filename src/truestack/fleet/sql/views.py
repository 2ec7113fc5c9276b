"""The views that `truestack sql` offers. docs/fleet-format.md lists their columns."""

import re
from collections.abc import Callable
from functools import partial

from truestack.fleet import schema
from truestack.fleet.reading.choice import Choice
from truestack.fleet.reading.description import GAPS
from truestack.fleet.reading.rows import Rows
from truestack.fleet.tables import DUCKDB, HOUR_NS, SUMS

_ORIGINS = "(SELECT DISTINCT origin_id, service, host, version, origin FROM chosen)"
_LEAF = "frames[stacks[r.stack][-1]]"


def define_views(choice: Choice, query: str) -> None:
    """Only those that it names, since a view of a store's files has to fetch them."""
    words = set(re.findall(r"\w+", query.lower()))
    for name in [name for name in VIEWS if name in words] or VIEWS:
        choice.connection.execute(f"CREATE OR REPLACE VIEW {name} AS {VIEWS[name](choice)}")


def _date(time_ns: str) -> str:
    return f"make_timestamp(({time_ns}) // 1000)"


def _windows(_: Choice) -> str:
    hidden = {"format", "window_id", "origin_id", "origin", "host", "version", "row_count"}
    rest = ", ".join(name for name in schema.HEADER if name not in hidden)
    return f"""SELECT window_id, {_date("start_ns")} AS time, service, host, version, origin, {rest}
        FROM chosen"""


def _events(table: str, choice: Choice) -> str:
    fields = schema.EVENTS[table]
    process = (
        "processes[threads[r.thread].process]" if "thread" in fields else "processes[r.process]"
    )
    columns = [f"{process}.{name} AS {name}" for name in ("pid", "process_name")]
    if "thread" in fields:
        columns += [f"threads[r.thread].{name} AS {name}" for name in ("tid", "thread_name")]
    if "compiled" in fields:
        columns.append("frames[stacks[r.compiled][1]].name AS compiled")
    if "stack" in fields:
        columns += [f"{_LEAF}.{name} AS {name}" for name in ("name", "file", "line")]
        columns.append("stack_ids[r.stack] AS stack_id")
    positions = ("offset_ns", "thread", "process", "compiled", "stack")
    columns += [f"r.{name} AS {name}" for name in fields if name not in positions]
    since, until = choice.span
    return f"""
        SELECT window_id, {_date("start_ns + r.offset_ns")} AS time,
            start_ns + r.offset_ns AS time_ns, origin ->> 'service' AS service, host, version,
            origin, {", ".join(columns)}
        FROM (SELECT *, unnest({table}) AS r FROM {choice.windows("true")})
        WHERE (start_ns >= {since} AND end_ns <= {until})
            OR start_ns + greatest(r.offset_ns, 0) BETWEEN {since} AND {until - 1}"""


def _hours(choice: Choice) -> str:
    sums = SUMS["samples"]
    return f"""SELECT {_date(f"start_ns - start_ns % {HOUR_NS}")} AS time, service, host, version,
            origin, {", ".join((*sums.keys, sums.aggregates))}
        FROM ({Rows(choice, HOUR_NS).to_sum("samples")}) JOIN {_ORIGINS} USING (origin_id)
        GROUP BY ALL"""


def _stacks(choice: Choice) -> str:
    rows = Rows(choice, None)
    return f"""
        SELECT stack_id, place AS depth, place = size - 1 AS is_leaf, {", ".join(schema.FRAME)}
        FROM (SELECT stack_id, len(frame_ids) AS size, {DUCKDB.each_numbered.format("frame_ids")}
            FROM (SELECT DISTINCT ON (stack_id) * FROM ({rows.dictionary("stacks")})))
        JOIN (SELECT DISTINCT * FROM ({rows.dictionary("frames")})) ON item = frame_id"""


def _gaps(_: Choice) -> str:
    return f"""SELECT {_date("start_ns")} AS time, *, end_ns - start_ns AS span_ns FROM ({GAPS})"""


VIEWS: dict[str, Callable[[Choice], str]] = {
    "windows": _windows,
    "gaps": _gaps,
    "hours": _hours,
    "stacks": _stacks,
    **{table: partial(_events, table) for table in schema.EVENTS},
}
