"""The windows that a time and some labels choose, and SQL for their rows, wherever those are."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

from truestack.analysis.selection import labelled_sets
from truestack.errors import FormatError
from truestack.fleet import catalog, layout, schema
from truestack.fleet.catalog import Batch, Span
from truestack.fleet.engine import NOT_FROM_DAMAGE, EngineError, connect, quoted, scan, window_files
from truestack.fleet.layout import BatchKey, WindowKey
from truestack.fleet.places import Place
from truestack.fleet.tables import DAY_NS, HOUR_NS, WINDOW_FILES
from truestack.model.metrics import Labels, label_set

T = TypeVar("T")

# Chooses one window by its id, as if it were a label.
WINDOW_LABEL = "window"
# The `batch` of a window that is in a file of its own.
UNROLLED = -1

_ATTEMPTS = 20
_MOST_STARTS_LISTED = 200
_HEADER = ", ".join(schema.HEADER)


class Changed(Exception):
    """The files are not as they were listed."""


class Choice:
    """Its connection's table `chosen` has each chosen window once, with `schema.HEADER` and:

    - `service`
    - `batch`: the index of the first batch that lists it, or `UNROLLED`
    - `is_whole`: none of it is outside the span
    - `period_ns`: the longest period of whose sums it is a part, if these are wholly of chosen
      windows that belong to their batch. With 0, its own rows must be read.
    """

    def __init__(self, place: Place, span: Span, labels: Sequence[tuple[str, str]]) -> None:
        catalog.check_format(place)
        self.place, self.span = place, span
        self.connection = connect()
        # The labels of each chosen origin, by its id.
        self.origins: dict[int, Labels] = {}
        # Those of the wanted labels that no origin has, and so are for samples.
        self.other_labels: list[tuple[str, str]] = []
        # By key, the files that are passed over, and why.
        self.skipped: dict[str, str] = {}
        self._labels = labels
        self._faults: dict[str, str] = {}
        self._paths: dict[str, Path] = {}
        self._downloads = ExitStack()
        self._windows: dict[str, WindowKey] = {}
        self._batches: list[Batch] = []
        self._is_listed = False

    def close(self) -> None:
        self.connection.close()
        self._downloads.close()

    def narrow(self, span: Span) -> None:
        self.span, self._is_listed = span, False

    def attempt(self, work: Callable[[], T]) -> T:
        """Starts again from a new listing if a file has gone, or turns out to be damaged."""
        for _ in range(_ATTEMPTS):
            try:
                if not self._is_listed:
                    self._choose()
                return work()
            except Changed:
                pass
            except (EngineError, UnicodeDecodeError) as error:
                if isinstance(error, NOT_FROM_DAMAGE) or not self._finds_faults():
                    raise
            self._is_listed = False
        raise FormatError(f"the files of {self.place.location} keep changing; try again")

    def fetch(self, statement: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(statement).fetchall()

    @property
    def clipped(self) -> str:
        """`chosen`, with `from_ns` and `to_ns` for the part of each window that is in the span."""
        since, until = self.span
        return f"""(SELECT *, greatest(start_ns, {since}) AS from_ns,
            least(end_ns, {until}) AS to_ns FROM chosen)"""

    def windows(self, where: str) -> str:
        """A relation with the whole rows of those of `chosen` that meet a condition."""
        found = self.fetch(f"SELECT window_id FROM chosen WHERE batch = {UNROLLED} AND ({where})")
        parts = [window_files(self._files(self._windows[id_].key for (id_,) in found))]
        for batch, ranges in self.fetch(
            f"""SELECT batch, list([first_ns, last_ns]) FROM (
                    SELECT batch, min(start_ns) AS first_ns, max(start_ns) AS last_ns
                    FROM (SELECT *, count(*) OVER () AS n FROM chosen
                        WHERE batch <> {UNROLLED} AND ({where}))
                    GROUP BY batch, start_ns // if(n <= {_MOST_STARTS_LISTED}, 1, {HOUR_NS}))
                GROUP BY batch"""
        ):
            keys = [
                part.key
                for part in self._batches[batch].parts[WINDOW_FILES]
                for first, last in [part.starts_ns or Span()]
                if part.key not in self._faults
                if any(low <= last and first <= high for low, high in ranges)
            ]
            # The times let the engine pass over most of a file.
            times = " OR ".join(f"start_ns BETWEEN {low} AND {high}" for low, high in ranges)
            parts.append(
                f"""SELECT * FROM ({window_files(self._files(keys))}) WHERE ({times}) AND window_id
                    IN (SELECT window_id FROM chosen WHERE batch = {batch} AND ({where}))"""
            )
        return f"({union(parts)})"

    def rolled_up(self, table: str, where: str) -> list[str]:
        """Statements for the rows of a rollup's table that stand for some of `chosen`.

        The condition must hold for all or none of the windows of each of that table's periods.
        """
        if table in ("stacks", "frames"):
            match = "true"
        elif table in schema.EVENTS:
            match = "window_id IN (SELECT window_id FROM {})"
        else:
            period = DAY_NS if table.endswith("_by_day") else HOUR_NS
            match = f"""EXISTS (SELECT 1 FROM {{}} AS c WHERE c.origin_id = t.origin_id
                AND c.start_ns - c.start_ns % {period} = t.start_ns)"""
        return [
            f"""SELECT * FROM {scan(paths)} AS t
                WHERE {match.format(f"(FROM chosen WHERE batch = {batch} AND ({where}))")}"""
            for (batch,) in self.fetch(f"SELECT DISTINCT batch FROM chosen WHERE {where}")
            if (paths := self._files(part.key for part in self._batches[batch].parts[table]))
        ]

    def _choose(self) -> None:
        listing = catalog.list_files(self.place, self._services(), self.span)
        self._batches = listing.batches
        self.connection.execute(
            f"""CREATE OR REPLACE TABLE listed AS
                SELECT {_HEADER}, 0 AS batch FROM ({window_files([])})"""
        )
        for number, batch in enumerate(self._batches):
            self._list(number, self._files(self._index_of(batch)))
        self._windows = {key.window_id: key for key in listing.windows}
        if self._windows:
            for (id_,) in self.fetch(
                f"""SELECT DISTINCT window_id FROM listed
                    WHERE start_ns >= {min(key.start_ns for key in listing.windows)}"""
            ):
                self._windows.pop(id_, None)
        own_files = [key.key for key in self._windows.values()]
        self._list(UNROLLED, self._checked([key for key in own_files if key not in self._faults]))
        parts = [key.key for each in self._batches for keys in each.parts.values() for key in keys]
        self.skipped = listing.damaged | {
            key: self._faults[key] for key in own_files + parts if key in self._faults
        }
        [(newest,)] = self.fetch("SELECT max(format) FROM listed")
        catalog.refuse_newer(newest or 0, self.place)
        self._make_chosen()
        self._is_listed = True

    def _services(self) -> list[str]:
        found = catalog.services(self.place)
        named = {layout.service_folder(value) for key, value in self._labels if key == "service"}
        return sorted(named if named and named <= found else found)

    def _index_of(self, batch: Batch) -> list[str]:
        """The windows' own rows start with the same columns, so they can stand in."""
        keys = [part.key for part in batch.parts["windows"]]
        if not keys or any(key in self._faults for key in keys):
            keys = [part.key for part in batch.parts[WINDOW_FILES]]
        return [key for key in keys if key not in self._faults]

    def _list(self, batch: int, paths: Sequence[Path]) -> None:
        if paths:
            self.connection.execute(
                f"INSERT INTO listed SELECT {_HEADER}, {batch} FROM {scan(paths)}"
            )

    def _make_chosen(self) -> None:
        since, until = self.span
        in_span = f"start_ns < {until} AND (end_ns > {since} OR start_ns >= {since})"
        ids = [quoted(value) for key, value in self._labels if key == WINDOW_LABEL]
        found = self.fetch(f"SELECT DISTINCT origin_id, origin FROM listed WHERE {in_span}")
        sets = [label_set(json.loads(origin)) for _, origin in found]
        keys = {key for labels in sets for key, _ in labels}
        wanted = [each for each in self._labels if each[0] in keys]
        if WINDOW_LABEL in keys:
            ids = []
        self.other_labels = [
            each for each in self._labels if each[0] not in keys and each[0] != WINDOW_LABEL
        ]
        passing = labelled_sets(sets, wanted).tolist() if wanted else [True] * len(sets)
        self.origins = {
            id_: labels for (id_, _), labels, ok in zip(found, sets, passing, strict=True) if ok
        }
        with_sums = [n for n, batch in enumerate(self._batches) if self._has_sums(batch)]
        self.connection.execute(
            f"""CREATE OR REPLACE TABLE chosen AS
                SELECT * EXCLUDE (is_chosen), origin ->> 'service' AS service
                FROM (SELECT *, start_ns >= {since} AND end_ns <= {until} AS is_whole FROM listed)
                JOIN (SELECT window_id, batch, is_chosen, CASE
                        WHEN NOT {_among("batch", with_sums)} THEN 0
                        WHEN bool_and(adds_up) OVER (PARTITION BY batch, origin_id) THEN {DAY_NS}
                        WHEN bool_and(adds_up) OVER (
                            PARTITION BY batch, origin_id, start_ns // {HOUR_NS}) THEN {HOUR_NS}
                        ELSE 0 END AS period_ns
                    FROM (SELECT window_id, batch, origin_id, start_ns,
                            {in_span} AND {_among("origin_id", self.origins)}
                            AND {_among("window_id", ids) if ids else "true"}
                            AND batch = min(batch) OVER (PARTITION BY window_id) AS is_chosen,
                            is_chosen AND start_ns >= {since} AND end_ns <= {until} AS adds_up
                        FROM listed)) USING (window_id, batch)
                WHERE is_chosen;
                DROP TABLE listed"""
        )

    def _has_sums(self, batch: Batch) -> bool:
        summaries = (key for name in catalog.TABLES - {WINDOW_FILES} for key in batch.parts[name])
        is_sound = not any(key.key in self._faults for key in summaries)
        return is_sound and all(batch.parts[name] for name in ("windows", "threads"))

    def _files(self, keys: Iterable[str]) -> list[Path]:
        keys = list(keys)
        if new := [key for key in keys if key not in self._paths]:
            paths = self._downloads.enter_context(self.place.as_files(new))
            self._paths |= {key: path for key, path in zip(new, paths, strict=True) if path}
            if gone := [key for key in new if key not in self._paths]:
                self._faults |= dict.fromkeys(gone, "it is missing")
                raise Changed
        return [self._paths[key] for key in keys]

    def _checked(self, keys: Sequence[str]) -> list[Path]:
        paths = self._files(keys)
        sound, faults = catalog.sound_files(self.connection, paths)
        self._faults |= {k: faults[p] for k, p in zip(keys, paths, strict=True) if p in faults}
        if not all(path.exists() for path in faults):
            raise Changed
        return sound

    def _finds_faults(self) -> bool:
        """In the files that were used, after the engine has failed on some of them."""
        known = len(self._faults)
        unknown = {key: path for key, path in self._paths.items() if key not in self._faults}
        self._faults |= {key: "it is missing" for key, path in unknown.items() if not path.exists()}
        if len(self._faults) == known:
            for key, path in unknown.items():
                parsed = layout.parse(key)
                table = parsed.table if isinstance(parsed, BatchKey) else WINDOW_FILES
                if fault := catalog.reading_fault(self.connection, path, table or ""):
                    self._faults[key] = fault
        return len(self._faults) > known


def union(statements: Iterable[str]) -> str:
    return " UNION ALL BY NAME ".join(f"({each})" for each in statements)


def _among(column: str, values: Iterable[object]) -> str:
    listed = ", ".join(map(str, values))
    return f"({column} IN ({listed}))" if listed else "false"
