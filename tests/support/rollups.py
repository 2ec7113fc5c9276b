"""Windows that fill every table of a rollup, and a look at a place that uses DuckDB alone."""

import json
from collections import Counter
from dataclasses import replace
from pathlib import Path

import duckdb
import numpy as np

from tests.support.metrics import add, every_metric
from tests.support.profiles import MS, js
from truestack.fleet import layout
from truestack.fleet.destination import Origin, Window
from truestack.fleet.places import open_place
from truestack.fleet.writing.encoding import WindowEncoder
from truestack.model.metrics import Metric
from truestack.model.tables import TABLES

MIDNIGHT, DATE = 1_700_006_400, "2023-11-15"
# Four to an hour.
EVERY_S = 900


def window(host, number, service="shop", start=MIDNIGHT):
    """Its CPU time is 45 ms, and `number` + 1 more in a function with an odd name."""
    made = every_metric()
    add(made, Metric.CPU, MS, "main", js("étape_\U0001d465", unsure="it moved"), times=number + 1)
    profile = made.build()
    tables = {name: np.zeros(2, row) for name, row in TABLES.items()}
    for rows in tables.values():
        rows["time_ns"] = MS, 2 * MS
        for column in {"span_ns", "running_ns", "longest_ns", "bytes", "count"}:
            if column in rows.dtype.names:
                rows[column] = 100 + number, 7
    run = replace(profile.run, started=start + number * EVERY_S, wall_ns=EVERY_S * 10**9)
    watcher = f"{service} {host} {start}".encode().hex()
    return Window(replace(profile, run=run, **tables), Origin(host, service), watcher, number)


def write(location, numbers=range(3), hosts="ab", **origin):
    """Returns the keys."""
    place, keys = open_place(location), []
    for host in hosts:
        for number in numbers:
            encoded = WindowEncoder().encode(window(host, number, **origin))
            place.put(encoded.key, encoded.data)
            keys.append(encoded.key)
    return keys


def plant(folder, key, data):
    """A file whose name has the right checksum, under a new id. Returns its key."""
    named = layout.parse(key)._replace(window_id=layout.content_id(data))
    named = named._replace(checksum=layout.checksum(data))
    (folder / named.key).write_bytes(data)
    return named.key


def small_files(folder):
    return sorted(Path(folder).glob("*/windows/*/*/*.parquet"))


def finished(folder):
    """For each finished batch, the files of each table."""
    return [
        {
            table: [done.parent / table / name for name in names]
            for table, names in json.loads(done.read_text())["tables"].items()
        }
        for done in sorted(Path(folder).glob("*/daily/*/*/*/done.json"))
    ]


def rows(paths, columns="*", rest=""):
    """As a multiset, each in JSON with the names of its columns."""
    patterns = [str(path).replace("[", "[[]") for path in paths]
    if not patterns:
        return Counter()
    inner = f"SELECT {columns} FROM read_parquet(?, hive_partitioning = false) {rest}"
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        found = connection.execute(f"SELECT to_json(t) FROM ({inner}) AS t", [patterns]).fetchall()
    return Counter(text for (text,) in found)


def in_batches(folder, table="window_files"):
    return [path for batch in finished(folder) for path in batch[table]]


def whole_windows(folder):
    """All of each window that a reader may rely on, as often as it is there."""
    return rows(small_files(folder)) + rows(in_batches(folder))
