"""The SQL that turns windows into flat views, and those into a rollup's tables.

All of it reads one relation of window rows. DuckDB and Spark run the same statements, and so does
a reader on the windows that no rollup covers.
"""

from collections.abc import Mapping
from typing import NamedTuple

from truestack.fleet import schema
from truestack.model.wall_time import STATES

WINDOW_FILES = "window_files"
HOUR_NS = 3600 * 10**9
DAY_NS = 24 * HOUR_NS


class Dialect(NamedTuple):
    """Templates for the few things that the engines word differently."""

    each: str
    each_numbered: str
    at: str
    mapped: str
    # 60 bits of a text's MD5.
    hashed: str
    text: str


DUCKDB = Dialect(
    each="unnest({})",
    each_numbered="unnest(range(len({0}))) AS place, unnest({0}) AS item",
    at="{}[{}]",
    mapped="list_transform({}, lambda {}: {})",
    hashed="CAST('0x' || substr(md5({}), 1, 15) AS BIGINT)",
    text="VARCHAR",
)
SPARK = Dialect(
    each="explode({})",
    each_numbered="posexplode({}) AS (place, item)",
    at="try_element_at({}, CAST({} AS INT))",
    mapped="transform({}, {} -> {})",
    hashed="CAST(conv(substr(md5({}), 1, 15), 16, 10) AS BIGINT)",
    text="STRING",
)


class Sums(NamedTuple):
    """How the rows of one thread add up."""

    keys: tuple[str, ...]
    added: tuple[str, ...]
    greatest: tuple[str, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        return *self.keys, *self.added, *self.greatest

    @property
    def aggregates(self) -> str:
        sums = [f"CAST(sum({name}) AS BIGINT) AS {name}" for name in self.added]
        return ", ".join(sums + [f"max({name}) AS {name}" for name in self.greatest])


SUMS = {
    "samples": Sums(("metric", "event", "walk_end", "labels", "stack_id"), ("count", "value")),
    "stretches": Sums((), tuple(f"{state}_ns" for state in STATES)),
    "requests": Sums(("labels", "is_open"), ("count", "span_ns")),
    "collections": Sums(("kind", "is_exact"), ("count", "span_ns"), ("longest_ns",)),
}
# What a sum of samples leaves out: a level cannot be added up.
IS_READING = "metric = 'retained'"

# For each field that is a position: the list, the field of its item, and the column that it gives.
_POSITIONS = {
    "thread": ("threads", ".thread_id", "thread_id"),
    "process": ("processes", ".process_id", "process_id"),
    "stack": ("stack_ids", "", "stack_id"),
    "compiled": ("stack_ids", "", "compiled_id"),
}


def event_columns(table: str) -> list[str]:
    """Those of `events`, after the window's and `time_ns`."""
    names = list(schema.EVENTS[table])[1:]
    return [_POSITIONS[name][2] if name in _POSITIONS else name for name in names]


def events(table: str, dialect: Dialect, files: str = WINDOW_FILES) -> str:
    """A row for each item of one of `schema.EVENTS`, with ids for positions, and with dates."""
    fields = list(schema.EVENTS[table])[1:]
    lists = sorted({_POSITIONS[name][0] for name in fields if name in _POSITIONS})

    def column(name: str) -> str:
        if name not in _POSITIONS:
            return f"r.{name} AS {name}"
        source, field, alias = _POSITIONS[name]
        return f"{dialect.at.format(source, f'r.{name}')}{field} AS {alias}"

    return f"""
        SELECT window_id, origin_id, start_ns, start_ns + r.offset_ns AS time_ns,
            {", ".join(map(column, fields))}
        FROM (SELECT window_id, origin_id, start_ns, {", ".join(lists)},
                {dialect.each.format(table)} AS r
            FROM {files})"""


def summed(table: str, rows: str, period_ns: int) -> str:
    """A window belongs to the period in which it starts, which is the `start_ns` of the sums."""
    sums, start = SUMS[table], f"start_ns - start_ns % {period_ns}"
    keys = ", ".join(("thread_id", *sums.keys))
    return f"""
        SELECT origin_id, {start} AS start_ns, {keys}, {sums.aggregates}
        FROM ({rows}) {f"WHERE NOT ({IS_READING})" if table == "samples" else ""}
        GROUP BY origin_id, {start}, {keys}"""


def last_readings(samples: str) -> str:
    """Each thread's last reading of retained memory in each hour."""
    columns = ", ".join(event_columns("samples"))
    return f"""
        SELECT origin_id, start_ns - start_ns % {HOUR_NS} AS start_ns, time_ns, {columns}
        FROM (SELECT *, max(time_ns) OVER (
                PARTITION BY thread_id, start_ns - start_ns % {HOUR_NS}) AS last_ns
            FROM ({samples}) WHERE {IS_READING})
        WHERE time_ns = last_ns"""


def telling_levels(memory: str, period: str, dialect: Dialect) -> str:
    """Of each gauge in each `period`, an expression: its first, highest and last reading."""
    kept = _array(dialect, "min(by_time), max_by(by_time, by_size), max(by_time)")
    return f"""
        SELECT DISTINCT origin_id, start_ns, r.time_ns AS time_ns, thread_id, gauge,
            r.bytes AS bytes
        FROM (SELECT origin_id, start_ns, thread_id, gauge, {dialect.each.format("kept")} AS r
            FROM (SELECT origin_id, {period} AS start_ns, thread_id, gauge,
                    {kept} AS kept
                FROM (SELECT *, {_pair(dialect, "time_ns", "bytes")} AS by_time,
                        {_pair(dialect, "bytes", "time_ns")} AS by_size
                    FROM ({memory}))
                GROUP BY origin_id, {period}, thread_id, gauge))"""


def tasks(table: str, dialect: Dialect, files: str = WINDOW_FILES) -> str:
    """The `processes` or `threads` of each hour, with their last names, and when last seen."""
    key, *names = schema.PROCESS if table == "processes" else schema.THREAD
    owner = f"{dialect.at.format('processes', 'r.process')}.process_id"
    values = {name: f"r.{name}" for name in names if name != "process"}
    values |= {"process_id": owner} if table == "threads" else {}
    hour = f"start_ns - start_ns % {HOUR_NS}"
    return f"""
        SELECT origin_id, {hour} AS start_ns, r.{key} AS {key}, max(end_ns) AS seen_ns,
            {", ".join(f"max_by({value}, end_ns) AS {name}" for name, value in values.items())}
        FROM (SELECT origin_id, start_ns, end_ns, processes, {dialect.each.format(table)} AS r
            FROM {files})
        GROUP BY origin_id, {hour}, r.{key}"""


def stacks(dialect: Dialect, files: str = WINDOW_FILES) -> str:
    """Each stack once, as the ids of its frames, root first. One window is asked for each."""
    ids = dialect.mapped.format("frames", "f", _frame_id("f", dialect))
    frames = dialect.mapped.format(
        dialect.at.format("stacks", "place + 1"), "n", dialect.at.format("ids", "n")
    )
    return f"""
        SELECT {dialect.at.format("stack_ids", "place + 1")} AS stack_id, {frames} AS frame_ids
        FROM (SELECT stack_ids, stacks, ids, {dialect.each.format("places")} AS place
            FROM (SELECT stack_ids, stacks, {ids} AS ids, places
                FROM {files} JOIN ({_first_seen(dialect, files)}) USING (window_id)))"""


def frames(dialect: Dialect, files: str = WINDOW_FILES) -> str:
    """Each frame once."""
    names = ", ".join(f"r.{name} AS {name}" for name in schema.FRAME)
    return f"""
        SELECT {_frame_id("f", dialect)} AS frame_id, f.*
        FROM (SELECT DISTINCT {names}
            FROM (SELECT {dialect.each.format("frames")} AS r FROM {files})) AS f"""


def daily_tables(dialect: Dialect) -> Mapping[str, str]:
    """The statement for each of a rollup's tables. Each window must be in `window_files` once."""
    rows = {table: events(table, dialect) for table in schema.EVENTS}
    return {
        WINDOW_FILES: f"SELECT {', '.join(schema.WINDOW)} FROM {WINDOW_FILES}",
        "windows": f"SELECT {', '.join(schema.HEADER)} FROM {WINDOW_FILES}",
        "processes": tasks("processes", dialect),
        "threads": tasks("threads", dialect),
        "frames": frames(dialect),
        "stacks": stacks(dialect),
        "samples_by_day": summed("samples", rows["samples"], DAY_NS),
        **{f"{table}_by_hour": summed(table, rows[table], HOUR_NS) for table in SUMS},
        "readings_by_hour": last_readings(rows["samples"]),
        "memory_by_hour": telling_levels(
            rows["memory"], f"start_ns - start_ns % {HOUR_NS}", dialect
        ),
        "stalls": rows["stalls"],
        "deopts": rows["deopts"],
    }


def _first_seen(dialect: Dialect, files: str) -> str:
    """For each window, the `places`, from 0, of the stacks that no window of a lower id has."""
    return f"""
        SELECT window_id, array_agg(place) AS places
        FROM (SELECT min(window_id) AS window_id, min_by(place, window_id) AS place
            FROM (SELECT window_id, {dialect.each_numbered.format("stack_ids")} FROM {files})
            GROUP BY item)
        GROUP BY window_id"""


def _frame_id(frame: str, dialect: Dialect) -> str:
    """Each field is preceded by its length, so that no two frames give one text."""
    texts = (f"CAST({frame}.{name} AS {dialect.text})" for name in schema.FRAME)
    fields = (f"coalesce(length({text}) || ':' || {text}, '-')" for text in texts)
    return dialect.hashed.format(f"concat({', '.join(fields)})")


def _array(dialect: Dialect, items: str) -> str:
    return f"[{items}]" if dialect is DUCKDB else f"array({items})"


def _pair(dialect: Dialect, first: str, second: str) -> str:
    return f"{'struct_pack' if dialect is DUCKDB else 'struct'}({first}, {second})"
