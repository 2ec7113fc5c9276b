"""SQL for the chosen windows' rows: from a rollup's tables where they serve, else from windows."""

from functools import cached_property

from truestack.fleet import tables
from truestack.fleet.reading.choice import Choice, union
from truestack.fleet.tables import DAY_NS, DUCKDB, HOUR_NS, IS_READING, SUMS

_SMALL_LISTS = ("stretches", "stalls", "requests", "memory", "collections", "deopts")


class Rows:
    """Every chosen window is in each statement once. Good for one `Choice.attempt`."""

    def __init__(self, choice: Choice, finest_ns: int | None, *, clips: bool = True) -> None:
        """No sum spans more than `finest_ns`. With `clips`, rows outside the span are left out."""
        self._choice, self._clips = choice, clips
        self._by_day = f"period_ns = {DAY_NS}" if (finest_ns or DAY_NS) >= DAY_NS else "false"
        self._rolled = "period_ns > 0" if (finest_ns or HOUR_NS) >= HOUR_NS else "false"

    def events(self, table: str, windows: str | None = None) -> str:
        """As `tables.events`, of those `windows`, or else of all for which no sums serve."""
        is_small = table in _SMALL_LISTS
        rows = tables.events(table, DUCKDB, windows or (self._small if is_small else self._loose))
        since, until = self._choice.span
        if not self._clips or not self._has_edges:
            return rows
        return f"""SELECT * FROM ({rows})
            WHERE greatest(time_ns, start_ns) >= {since} AND time_ns < {until}
                OR window_id IN (SELECT window_id FROM chosen WHERE is_whole)"""

    def to_sum(self, table: str) -> str:
        """`origin_id`, `start_ns`, `thread_id` and the columns of one of `SUMS`."""
        loose, by_hour, parts = self.events(table), self._rolled, []
        if table == "samples":
            loose = f"SELECT * FROM ({loose}) WHERE NOT ({IS_READING})"
            by_hour = f"{by_hour} AND NOT ({self._by_day})"
            parts = self._choice.rolled_up("samples_by_day", self._by_day)
        parts += [*self._choice.rolled_up(f"{table}_by_hour", by_hour), loose]
        columns = ", ".join(("origin_id", "start_ns", "thread_id", *SUMS[table].columns))
        return union(f"SELECT {columns} FROM ({each})" for each in parts)

    def readings(self) -> str:
        """Of retained memory. They include the last of each thread."""
        windows = self._choice.windows(f"NOT ({self._rolled}) AND retained_count > 0")
        return self._with("readings_by_hour", tables.last_readings(self.events("samples", windows)))

    def memory(self) -> str:
        return self._with("memory_by_hour", self.events("memory"))

    def deopts(self) -> str:
        return self._with("deopts", self.events("deopts"))

    def tasks(self, table: str) -> str:
        """`processes` or `threads`, each any number of times."""
        return self._with(table, tables.tasks(table, DUCKDB, self._small))

    def dictionary(self, table: str) -> str:
        """`stacks` or `frames`, each any number of times."""
        make = tables.stacks if table == "stacks" else tables.frames
        # A batch's dictionaries serve all its windows.
        unknown = f"batch NOT IN (SELECT batch FROM chosen WHERE {self._rolled})"
        return self._with(table, make(DUCKDB, self._choice.windows(unknown)))

    def _with(self, table: str, loose: str) -> str:
        return union([*self._choice.rolled_up(table, self._rolled), loose])

    @cached_property
    def _loose(self) -> str:
        return self._choice.windows(f"NOT ({self._rolled})")

    @cached_property
    def _small(self) -> str:
        """A copy of the short lists, since opening a file costs more than reading them."""
        self._choice.connection.execute(
            f"""CREATE OR REPLACE TABLE small_lists AS
                SELECT window_id, origin_id, start_ns, end_ns, processes, threads,
                    {", ".join(_SMALL_LISTS)}, if(len(deopts) > 0, stack_ids, NULL) AS stack_ids
                FROM {self._loose}"""
        )
        return "small_lists"

    @cached_property
    def _has_edges(self) -> bool:
        return bool(self._choice.fetch("SELECT 1 FROM chosen WHERE NOT is_whole LIMIT 1"))
