"""Places of windows, made by hand."""

import json
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from truestack.analysis.selection import Selection, select
from truestack.fleet import engine, layout, tables
from truestack.fleet.destination import Origin, Window
from truestack.fleet.places import open_place
from truestack.fleet.reading.profiles import Grain, open_fleet
from truestack.fleet.writing.encoding import WindowEncoder

START = datetime(2025, 3, 1, tzinfo=UTC)


def at(seconds):
    return START + timedelta(seconds=seconds)


def put_window(
    location, profile, second=0, *, length=60, host="a", service="shop", dropped=0, **origin
):
    """Stores a profile as the window that starts so long after `START`, and gives its key."""
    run = replace(profile.run, started=at(second).timestamp(), wall_ns=round(length * 1e9))
    watcher = ascii((host, service, origin)).encode().hex()
    window = Window(
        replace(profile, run=run), Origin(host, service, **origin), watcher, second, dropped
    )
    encoded, place = WindowEncoder().encode(window), open_place(location)
    for key, source in encoded.sources.items():
        place.put(key, source())
    place.put(encoded.key, encoded.data)
    return encoded.key


def window_paths(folder):
    return sorted((folder / layout.WINDOWS).rglob("*.parquet"))


def put_batch(folder, paths, *, finish=True, remove=True):
    """Rolls up some files of one service and day, and can stop where a kill would."""
    window = layout.parse(str(paths[0].relative_to(folder)))
    done = layout.BatchKey(window.service, window.date, layout.new_batch_id())
    statements = tables.daily_tables(tables.DUCKDB)
    with engine.connect() as connection:
        connection.execute(f"CREATE TABLE window_files AS {engine.window_files(paths)}")
        for table, statement in statements.items():
            part = folder / done._replace(table=table, name="0.parquet").key
            part.parent.mkdir(parents=True)
            connection.execute(f"COPY ({statement}) TO {engine.quoted(str(part))}")
    if finish:
        listed = {table: ["0.parquet"] for table in statements}
        (folder / done.key).write_text(json.dumps({"tables": listed}))
        for path in paths if remove else ():
            path.unlink()
    return (folder / done.key).parent


def read(location, grain=None, **filters):
    with open_fleet(location, Selection(**filters)) as fleet:
        return select(fleet.profile(grain or Grain()), fleet.rest)


def own_times(profile, *keys):
    """By the values of these labels, and the innermost function."""
    found = Counter()
    for stack, labels, value in profile.samples[["stack", "labels", "weight_ns"]].tolist():
        name = profile.frames[profile.stack_frame[stack]].function.name
        values = dict(profile.label_sets[labels])
        found[*(values.get(key) for key in keys), name] += value
    return found
