"""Saves a profile."""

import dataclasses
import json
import os
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from truestack.errors import OutputError
from truestack.formats.atomic import replacing
from truestack.model.frames import Function
from truestack.model.profile import SAMPLE, Deopt, Profile
from truestack.store.layout import (
    COLUMN_TYPES,
    SCHEMA,
    compress,
    encode,
    pack,
)

_State = tuple[str | None, bool, str | None]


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


def _tables(profile: Profile) -> dict[str, Iterable[Sequence[object]]]:
    functions = dict(profile.function_ids)
    states: dict[_State, int] = {}
    sites: dict[Deopt, int] = {}

    def number(function: Function) -> int:
        return functions.setdefault(function, len(functions))

    deopts = [
        (*deopt[:2], sites.setdefault(deopt._replace(time_ns=0, process=0), len(sites)))
        for deopt in profile.deopts
    ]
    columns = {
        "frames.function": profile.frame_function,
        "frames.line": [frame.line or 0 for frame in profile.frames],
        "frames.column": [frame.column or 0 for frame in profile.frames],
        "frames.state": [states.setdefault(frame[3:], len(states)) for frame in profile.frames],
        "stacks.parent_distance": np.arange(len(profile.stack_parent)) - profile.stack_parent,
        "stacks.frame": profile.stack_frame,
        **{f"samples.{name}": profile.samples[name] for name in SAMPLE.names or ()},
    }
    return {
        "run": [[json.dumps(dataclasses.asdict(profile.run), ensure_ascii=False)]],
        "processes": profile.processes,
        "threads": profile.threads,
        "frame_states": states,
        "deopts": deopts,
        "deopt_sites": [
            (
                number(site.function),
                site.tier,
                site.kind,
                site.reason,
                site.explanation,
                site.routine,
            )
            for site in sites
        ],
        "deopt_frames": [
            (index, number(frame.function), *frame[1:])
            for site, index in sites.items()
            for frame in site.stack
        ],
        "compilations": [
            (each.time_ns, each.process, number(each.function), each.tier)
            for each in profile.compilations
        ],
        "functions": functions,
        "columns": [
            (name, pack(np.ascontiguousarray(values, COLUMN_TYPES[name])))
            for name, values in columns.items()
        ],
        "sources": [(file, compress(encode(text))) for file, text in profile.sources.items()],
    }


def _insert(database: sqlite3.Connection, table: str, rows: Iterable[Sequence[object]]) -> None:
    types = [column[2] for column in database.execute(f"PRAGMA table_info({table})")]
    # Column by column, since most hold a few values many times.
    columns = list(zip(*rows, strict=True))
    bound = [_bindable(values, kind) for values, kind in zip(columns, types[1:], strict=False)]
    slots = ", ".join(f"CAST(? AS {kind})" for kind in types)
    numbered = zip(count(), *bound) if columns else ()
    database.executemany(f"INSERT INTO {table} VALUES ({slots})", numbered)


def _bindable(values: Sequence[Any], kind: str) -> Iterable[object]:
    """Of the types that sqlite3 binds without a search for an adapter."""
    if kind == "BLOB":
        return values
    # Text is bound as bytes, because sqlite3 refuses strings with lone surrogates.
    convert = (lambda text: bytearray(encode(text))) if kind == "TEXT" else int
    converted = {value: None if value is None else convert(value) for value in set(values)}
    return map(converted.__getitem__, values)
