"""Builds a profile from the rows that the engine has chosen or summed."""

import json
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truestack.analysis.spans import overlapping, sample_spans
from truestack.fleet import schema
from truestack.fleet.engine import give
from truestack.fleet.reading.choice import Choice
from truestack.fleet.reading.dictionary import add_stacks
from truestack.fleet.reading.rows import Rows
from truestack.fleet.reading.tasks import Task, Tasks
from truestack.fleet.tables import event_columns
from truestack.model.builder import ProfileBuilder
from truestack.model.frames import Frame
from truestack.model.memory import Collection, Gauge
from truestack.model.metrics import METRICS, Metric
from truestack.model.profile import NO_PARENT, SAMPLE, Compilation, Deopt, End, Profile
from truestack.model.tables import TABLES

PART_LABEL = "part"

_MOST_IN_A_ROW = int(np.iinfo(SAMPLE["count"]).max)
_ENDS = {each.label: each for each in End}
_GAUGES = {each.label: each for each in Gauge}
_COLLECTIONS = {each.label: each for each in Collection}
_COLUMN_OF = {"weight_ns": "value", "end": "walk_end", "id": "request", "exact": "is_exact"}
_SAMPLES = ("samples", "stall_samples", "readings")

_Columns = dict[str, NDArray[Any]]


class Assembly:
    """Its connection gets the table `tracks`, which `queries` describes."""

    def __init__(
        self, choice: Choice, rows: Rows, builder: ProfileBuilder, tasks: Tasks, has_parts: bool
    ) -> None:
        self._choice, self._rows, self._builder, self._tasks = choice, rows, builder, tasks
        self._has_parts = has_parts
        tracks: dict[Task, int] = {}
        own = [tracks.setdefault(each, len(tracks)) for each in tasks.own.values()]
        pooled = [tracks.setdefault(tasks.pool_of(t), len(tracks)) for t in tasks.own.values()]
        self._tracks = list(tracks)
        give(
            choice.connection,
            "tracks",
            thread_id=np.array(list(tasks.own), np.int64),
            own_track=np.array(own, np.int64),
            pooled_track=np.array(pooled, np.int64),
        )

    def profile(self, statements: Mapping[str, str], start_ns: int) -> Profile:
        builder = self._builder
        answers = {
            name: self._answer("samples" if name in _SAMPLES else name, statement)
            for name, statement in statements.items()
            if name not in ("deopts", "compilations")
        }
        deopts, compilations = (
            self._listed(name, statements.get(name)) for name in ("deopts", "compilations")
        )
        used = [np.unique(each["stack_id"]) for each in answers.values() if "stack_id" in each]
        others = [row[2] for row in deopts + compilations] + [row[3] for row in deopts]
        used.append(np.array([id_ for id_ in others if id_ is not None], np.int64))
        stack_ids = np.unique(np.concatenate(used))
        nodes = add_stacks(self._choice, self._rows, builder, stack_ids)
        threads = self._threads(answers)
        _renumber_requests([each for each in answers.values() if "request" in each])
        made = {}
        for name in list(answers):
            columns = answers.pop(name)
            if "stack_id" in columns:
                columns["stack"] = nodes[stack_ids.searchsorted(columns.pop("stack_id"))]
            columns["thread"] = threads[columns["track"]]
            made[name] = _rows_of(columns, SAMPLE if name in _SAMPLES else TABLES[name])
        if builder.run.summed and "stalls" in made:
            _move_out_of_stalls(made["samples"], sample_spans(made["samples"]), made["stalls"])
            pauses = made["collections"]
            _move_out_of_stalls(pauses, pauses["span_ns"] * (pauses["count"] == 1), made["stalls"])
        for name in list(made):
            if name in _SAMPLES:
                builder.add_samples(made.pop(name))
            else:
                builder.tables[name].append(made.pop(name))
        self._end_dead_heaps(threads)
        self._add_code_events(deopts, compilations, lambda id_: nodes[stack_ids.searchsorted(id_)])
        return builder.build(origin_ns=start_ns)

    def _answer(self, table: str, statement: str) -> _Columns:
        """Texts are numbered by the engine, so that no row becomes a Python object."""
        fields, run = schema.EVENTS[table], self._choice.connection.execute
        texts = [name for name, kind in fields.items() if kind == schema.TEXT]
        keys = [*texts, "part", "track"] if "labels" in texts else texts
        run(f"CREATE OR REPLACE TABLE answer AS {statement}")
        if not keys:
            return dict(run("FROM answer ORDER BY ALL").fetchnumpy())
        listed = ", ".join(keys)
        run(
            f"""CREATE OR REPLACE TABLE codes AS
                SELECT *, CAST(row_number() OVER (ORDER BY {listed}) - 1 AS INTEGER) AS code
                FROM (SELECT DISTINCT {listed} FROM answer)"""
        )
        matches = " AND ".join(f"a.{key} IS NOT DISTINCT FROM c.{key}" for key in keys)
        columns: Any = run(
            f"""SELECT a.* EXCLUDE ({", ".join([*texts, "part"])}), code
                FROM answer AS a JOIN codes AS c ON {matches} ORDER BY ALL"""
        ).fetchnumpy()
        run("DROP TABLE answer")
        found = self._choice.fetch(f"SELECT {listed} FROM codes ORDER BY code")
        meanings = [dict(zip(keys, row, strict=True)) for row in found]
        codes = columns.pop("code")
        return dict(columns) | {
            name: np.array([self._number(name, each) for each in meanings], np.int32)[codes]
            for name in texts
        }

    def _number(self, column: str, row: Mapping[str, Any]) -> int:
        value = row[column]
        if column == "labels":
            part = {PART_LABEL: str(row["part"])} if self._has_parts else {}
            own = {str(key): str(text) for key, text in json.loads(value).items()}
            return self._builder.labels(own | dict(self._tracks[row["track"]].labels) | part)
        if column == "event":
            # Clocks of other names were joined to the first.
            events = self._builder.run.events
            return events.index(value) if value in events else 0
        names: Any = {"metric": METRICS, "walk_end": _ENDS, "gauge": _GAUGES, "kind": _COLLECTIONS}
        return int(names[column][value])

    def _listed(self, table: str, statement: str | None) -> list[tuple[Any, ...]]:
        if statement is None:
            return []
        columns = ", ".join(event_columns(table))
        return self._choice.fetch(f"SELECT time_ns, {columns} FROM ({statement}) ORDER BY ALL")

    def _threads(self, answers: Mapping[str, _Columns]) -> NDArray[np.int32]:
        """The thread of each track that has rows, and -1 for the others. Pools come first."""
        threads = np.full(len(self._tracks), -1, np.int32)
        used = np.unique(np.concatenate([np.unique(each["track"]) for each in answers.values()]))
        for track in sorted(used.tolist(), key=lambda track: self._tracks[track].process_id != 0):
            threads[track] = self._tasks.thread(self._tracks[track])
        return threads

    def _end_dead_heaps(self, threads: NDArray[np.int32]) -> None:
        """A worker that was replaced retains nothing, so it gets a last reading that is empty."""
        samples, tasks = self._builder.all_samples(), self._tasks
        readings = samples[samples["metric"] == Metric.RETAINED]
        readings = readings[np.argsort(readings["time_ns"], kind="stable")]
        last = dict(zip(readings["thread"].tolist(), range(len(readings)), strict=True))
        latest: dict[object, int] = {}
        heaps = []
        for task, thread in zip(self._tracks, threads.tolist(), strict=True):
            if thread in last:
                labels = dict(tasks.origins[task.process_id])
                where, row = (labels.get("service"), labels.get("host")), readings[last[thread]]
                latest[where] = max(latest.get(where, 0), int(row["time_ns"]))
                heaps.append((where, tasks.seen_ns[task.process_id], last[thread]))
        dead = [(seen_ns, row) for where, seen_ns, row in heaps if seen_ns < latest[where]]
        empty = readings[np.array([row for _, row in dead], np.intp)]
        empty["time_ns"] = np.maximum([seen_ns for seen_ns, _ in dead], empty["time_ns"] + 1)
        empty["count"] = empty["value"] = 0
        self._builder.add_samples(empty)

    def _add_code_events(
        self,
        deopts: list[tuple[Any, ...]],
        compilations: list[tuple[Any, ...]],
        node_of: Callable[[int], int],
    ) -> None:
        builder, process = self._builder, self._tasks.process
        parents, frames = builder.stacks.parents, builder.stacks.frames

        @cache
        def stack(id_: int | None) -> tuple[Frame, ...]:
            """Innermost first."""
            found, node = [], NO_PARENT if id_ is None else node_of(id_)
            while node != NO_PARENT:
                found.append(builder.frames[frames[node]])
                node = parents[node]
            return tuple(found)

        for time_ns, owner, compiled, check, tier, kind, reason, explanation, routine in deopts:
            function, why = stack(compiled)[0].function, (kind, reason, explanation)
            builder.deopts.append(
                Deopt(time_ns, process(owner), function, tier, *why, stack(check), routine)
            )
        builder.compilations += [
            Compilation(time_ns, process(owner), stack(compiled)[0].function, tier)
            for time_ns, owner, compiled, tier in compilations
        ]


def _renumber_requests(answers: list[_Columns]) -> None:
    if any(each["request"].max(initial=0) > _MOST_IN_A_ROW for each in answers):
        ids = np.unique(np.concatenate([[0], *(each["request"] for each in answers)]))
        for each in answers:
            each["request"] = ids.searchsorted(each["request"])


def _rows_of(columns: _Columns, row: np.dtype[np.void]) -> NDArray[np.void]:
    if "count" in columns and columns["count"].max(initial=0) > _MOST_IN_A_ROW:
        columns = _in_pieces(columns)
    rows = np.zeros(len(columns["time_ns"]), row)
    for name in row.names or ():
        rows[name] = columns[_COLUMN_OF.get(name, name)]
    return rows


def _in_pieces(columns: _Columns) -> _Columns:
    """A row of a profile cannot count all that a fleet can."""
    pieces = np.maximum(-(-columns["count"] // _MOST_IN_A_ROW), 1)
    split = {name: np.repeat(column, pieces) for name, column in columns.items()}
    place = np.arange(pieces.sum()) - np.repeat(np.cumsum(pieces) - pieces, pieces)
    for name in {"count", "value", "span_ns"} & columns.keys():
        share, left = np.divmod(columns[name], pieces)
        split[name] = np.repeat(share, pieces) + (place < np.repeat(left, pieces))
    return split


def _move_out_of_stalls(
    sums: NDArray[np.void], spans: NDArray[np.int64], stalls: NDArray[np.void]
) -> None:
    """A sum's time is made up, and must not make it the cause of a stall."""
    for thread in np.unique(stalls["thread"]):
        own = np.flatnonzero(sums["thread"] == thread)
        times, lengths = sums["time_ns"][own], spans[own]
        turns = stalls[stalls["thread"] == thread]
        for start, span in sorted(turns[["time_ns", "span_ns"]].tolist()):
            times[overlapping(times, lengths, start, start + span)] = start + span
        sums["time_ns"][own] = times
