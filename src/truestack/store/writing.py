"""Saves a profile."""

import dataclasses
import json
import os
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from truestack.errors import OutputError
from truestack.formats.atomic import replacing
from truestack.model.frames import Function
from truestack.model.profile import SAMPLE, Deopt, Profile, Run
from truestack.model.reasons_catalog import to_json
from truestack.model.tables import TABLES
from truestack.store.layout import (
    COLUMN_TYPES,
    SCHEMA,
    ColumnRow,
    CompilationRow,
    DeoptFrameRow,
    DeoptRow,
    DeoptSiteRow,
    JsonRow,
    ShapesRow,
    SourceRow,
    StateRow,
    compress,
    encode,
    pack,
)


def check_writable(path: Path) -> None:
    """Raises now the error that `save` would raise later, and leaves nothing behind."""

    class Rehearsed(Exception):
        pass

    try:
        with replacing(path):
            raise Rehearsed
    except Rehearsed:
        return


def save(profile: Profile, path: Path, *, keep_old: bool = False) -> None:
    """With `keep_old`, an earlier file gets `.old` added to its name, once the new one is whole."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(SCHEMA)
        try:
            for table, rows in _tables(profile).items():
                _insert(database, table, rows)
        except (OverflowError, sqlite3.DataError) as error:
            raise OutputError(f"cannot write {path}: a value is too large ({error})") from error
        database.commit()
        image = database.serialize()
    with replacing(path) as scratch:
        scratch.write_bytes(image)
        if keep_old and path.is_file():
            earlier = path.resolve()
            try:
                os.replace(earlier, f"{earlier}.old")
            except OSError as error:
                raise OutputError(f"cannot write {earlier}.old: {error.strerror}") from error


def _tables(profile: Profile) -> dict[str, Sequence[NamedTuple]]:
    functions = dict(profile.function_ids)
    states: dict[tuple[str | None, bool, str | None, bool, bool], int] = {}
    sites: dict[Deopt, int] = {}

    def number(function: Function) -> int:
        return functions.setdefault(function, len(functions))

    def site_of(deopt: Deopt) -> int:
        return sites.setdefault(deopt._replace(time_ns=0, process=0), len(sites))

    deopts = [DeoptRow(each.time_ns, each.process, site_of(each)) for each in profile.deopts]
    samples = profile.all_samples
    columns = {
        "frames.function": profile.frame_function,
        "frames.line": [frame.line or 0 for frame in profile.frames],
        "frames.column": [frame.column or 0 for frame in profile.frames],
        "frames.state": [
            states.setdefault(
                (frame.tier, frame.inlined, frame.unsure, frame.awaits, frame.repeats), len(states)
            )
            for frame in profile.frames
        ],
        "stacks.parent_distance": np.arange(len(profile.stack_parent)) - profile.stack_parent,
        "stacks.frame": profile.stack_frame,
        **{f"samples.{name}": samples[name] for name in SAMPLE.names or ()},
        **{
            f"{table}.{name}": getattr(profile, table)[name]
            for table, row in TABLES.items()
            for name in row.names or ()
        },
    }
    return {
        "run": [JsonRow(_json(run_document(profile.run)))],
        "processes": profile.processes,
        "threads": profile.threads,
        "frame_states": [
            StateRow(tier, inlined, awaits=awaits, repeats=repeats, **_doubt(unsure))
            for tier, inlined, unsure, awaits, repeats in states
        ],
        "deopts": deopts,
        "deopt_sites": [
            DeoptSiteRow(
                function=number(site.function),
                tier=site.tier,
                kind=site.kind,
                reason=site.reason,
                explanation=site.explanation,
                routine=site.routine,
            )
            for site in sites
        ],
        "deopt_frames": [
            DeoptFrameRow(
                site=index,
                function=number(frame.function),
                line=frame.line,
                column=frame.column,
                tier=frame.tier,
                inlined=frame.inlined,
                **_doubt(frame.unsure),
            )
            for site, index in sites.items()
            for frame in site.stack
        ],
        "compilations": [
            CompilationRow(each.time_ns, each.process, number(each.function), each.tier)
            for each in profile.compilations
        ],
        # After all that may number another function.
        "functions": list(functions),
        "shapes": [
            ShapesRow(*spot, _json(dataclasses.asdict(seen)))
            for spot, seen in profile.shapes.items()
        ],
        "label_sets": [JsonRow(_json(dict(labels))) for labels in profile.label_sets],
        "columns": [
            ColumnRow(name, pack(np.ascontiguousarray(values, COLUMN_TYPES[name])))
            for name, values in columns.items()
        ],
        "sources": [
            SourceRow(file, compress(encode(text))) for file, text in profile.sources.items()
        ],
    }


def run_document(run: Run) -> dict[str, object]:
    return dataclasses.asdict(run) | {
        "measures": {name: measure._asdict() for name, measure in run.measures.items()},
        "warning_codes": list(map(_coded, run.warnings)),
        "note_codes": list(map(_coded, run.notes)),
    }


def _coded(reason: str) -> dict[str, object]:
    return {key: value for key, value in to_json(reason).items() if key != "text"}


def _doubt(unsure: str | None) -> dict[str, str | None]:
    if unsure is None:
        return {"unsure": None}
    saved = to_json(unsure)
    arguments = _json(saved["arguments"])
    return {"unsure": unsure, "unsure_code": saved["code"], "unsure_arguments": arguments}


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _insert(database: sqlite3.Connection, table: str, rows: Sequence[NamedTuple]) -> None:
    """Each field goes to the column of its name."""
    if not rows:
        return
    kinds = dict(database.execute("SELECT name, type FROM pragma_table_info(?)", [table]))
    # Column by column, since most hold a few values many times.
    columns = dict(zip(rows[0]._fields, zip(*rows, strict=True), strict=True))
    bound = [_bindable(values, kinds[name]) for name, values in columns.items()]
    names = ", ".join(f'"{name}"' for name in columns)
    slots = ", ".join(f"CAST(? AS {kinds[name]})" for name in columns)
    statement = f"INSERT INTO {table} (id, {names}) VALUES (?, {slots})"
    database.executemany(statement, zip(count(), *bound))


def _bindable(values: Sequence[Any], kind: str) -> Iterable[object]:
    """Of the types that sqlite3 binds without a search for an adapter."""
    if kind == "BLOB":
        return values
    # Text is bound as bytes, because sqlite3 refuses strings with lone surrogates.
    convert = (lambda text: bytearray(encode(text))) if kind == "TEXT" else int
    converted = {value: None if value is None else convert(value) for value in set(values)}
    return map(converted.__getitem__, values)
