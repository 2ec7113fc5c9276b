"""A window's file, as truestack and as other tools read it."""

import io
import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import duckdb
import numpy as np
import pandas
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.fleets import own_times, put_window, read, window_paths
from tests.support.profiles import APP, MS, Sketch, js, named_stacks, native, profile_of
from truestack.analysis.thread_states import thread_states
from truestack.fleet import catalog, layout, schema, tables
from truestack.fleet.places import open_place
from truestack.fleet.rollup.days import roll_up
from truestack.fleet.rollup.with_duckdb import DuckDbBuilder
from truestack.fleet.simulation import Simulation
from truestack.fleet.writing import stack_lists
from truestack.fleet.writing.footer import without_statistics
from truestack.model.frames import TRUNCATED, UNRESOLVED, Frame, Function, Owner
from truestack.model.memory import COLLECTION, READING
from truestack.model.metrics import FOR_WORK, Metric
from truestack.model.model_reasons import FUNCTION_UNKNOWN
from truestack.model.profile import End, Process, Thread
from truestack.model.shapes import SeenShapes, Shape, Spot
from truestack.model.wall_time import REQUEST, STALL, STRETCH, Quota

MANUAL = (Path(__file__).parents[2] / "docs" / "fleet-format.md").read_text()


def profile_with_everything():
    made = Sketch(
        {APP: "function main() {}\n"},
        lost=3,
        cpu_ns=50 * MS,
        quota=Quota(0.5, 7),
        loops_watched=True,
        hooked_metrics=["awaited"],
        warnings=[FUNCTION_UNKNOWN],
    )
    builder = made.builder
    child = builder.add_process(Process(7, "node", title="worker.js", parent=100))
    worker = builder.add_thread(Thread(child, 8, "W", title="job.js"))
    titled = js("(anonymous)", 4, 9, tier="maglev", inlined=True)
    titled = titled._replace(function=titled.function._replace(title="map callback"))
    route = builder.labels({"route": "GET /"})
    made.run_for(3, "main", titled, native("memcpy", internal=True), labels=route, request=5)
    made.run_for(2, "main", UNRESOLVED, "leaf", thread=worker, end=End.BAD_FRAME, count=4)
    wasm = js("step", file="wasm://1", owner=Owner.DEPENDENCY)
    wasm = wasm._replace(function=wasm.function._replace(package="sql.js"))
    made.run_for(1, js("pad", file="/node_modules/pad/i.js", owner=Owner.DEPENDENCY), wasm)
    for metric in list(Metric)[1:]:
        made.run_for(1, js("main", awaits=True, repeats=True), metric.label, metric=metric)
    made.deopt(titled, "main", process=child).compiled("unsampled")
    builder.deopts.append(builder.deopts[0]._replace(time_ns=made.now, stack=(), routine=True))
    builder.shapes[Spot(APP, 4, 9)] = SeenShapes("x", 2, (Shape("A", ("x",)), Shape("B")))
    rows = {
        "stretches": np.array([(0, 9 * MS, 0, 1, 2, 3, 4, 5)], STRETCH),
        "stalls": np.array([(-MS, 60 * MS, 0, 9)], STALL),
        "requests": np.array([(1, 2, 0, route, 5, 1, 1)], REQUEST),
        "memory": np.array([(3, worker, 2, 1 << 33)], READING),
        "collections": np.array([(1, 9, 5, 2, worker, 3, 2, 1)], COLLECTION),
    }
    return replace(made.build(), **rows)


def spelt_out(profile):
    """All that it holds, apart from its numbering and its origin."""

    def value(name, number):
        if name == "thread":
            thread = profile.threads[number]
            return profile.processes[thread.process]._replace(host=None), thread[1:]
        if name == "labels":
            return [each for each in profile.label_sets[number] if each[0] == "route"]
        return profile.stack(number) if name == "stack" else number

    arrays = ("all_samples", "stretches", "stalls", "requests", "memory", "collections")
    return {
        table: [list(map(value, rows.dtype.names, row)) for row in rows.tolist()]
        for table in arrays
        for rows in [getattr(profile, table)]
    } | {
        "code": [
            each._replace(process=profile.processes[each.process].pid)
            for each in profile.deopts + profile.compilations
        ],
        "shapes": profile.shapes,
        "sources": dict(profile.sources),
    }


def test_a_window_opens_in_full(tmp_path):
    profile = profile_with_everything()
    put_window(tmp_path, profile)
    found = read(tmp_path)
    assert spelt_out(found) == spelt_out(profile)
    assert replace(found.run, started=None, wall_ns=None, notes=[]) == profile.run
    assert {frame.unsure.code for frame in found.frames if frame.unsure} == {"function-unknown"}
    assert {process.host for process in found.processes} == {"a"}


def test_every_field_of_the_model_has_a_column():
    # `source_id` is no field, and a frame's function and a process's host are no columns.
    assert len(schema.FRAME) == len(Function._fields) + len(Frame._fields)
    assert len(schema.PROCESS) == len(Process._fields)
    assert len(schema.THREAD) == len(Thread._fields) + 1


def test_an_empty_window_opens(tmp_path):
    put_window(tmp_path, Sketch().build())
    assert (len(read(tmp_path).all_samples), read(tmp_path).run.wall_ns) == (0, 60 * 10**9)


def test_a_stack_has_one_id_wherever_it_is_met(tmp_path):
    near_misses = {"a;b": 1, "b;a": 1, "a;a;b": 1, ("a", js("b", 2)): 1, ("a", js("b", None, 2)): 1}
    put_window(tmp_path, profile_of(near_misses), host="one")
    put_window(tmp_path, profile_of({"z": 1} | dict(reversed(near_misses.items()))), host="two")
    one, two = sorted(
        (set(pandas.read_parquet(path)["stack_ids"][0]) for path in window_paths(tmp_path)), key=len
    )
    assert (len(one), len(two), one < two) == (5, 6, True)


def test_source_is_stored_once_and_each_version_keeps_its_own(tmp_path):
    for second, text in enumerate(["old", "old", "new"]):
        put_window(tmp_path, profile_of({"main": 1}, sources={APP: text}), second, length=1)
    files = list((tmp_path / layout.SOURCES).rglob("*.parquet"))
    assert sorted(pandas.read_parquet(each)["text"][0] for each in files) == ["new", "old"]
    found = read(tmp_path)
    texts = [found.sources[found.stack(node)[0].function.file] for node in found.samples["stack"]]
    assert texts == ["old", "old", "new"]

    files[0].unlink()
    files[1].write_bytes(b"PAR1")
    found = read(tmp_path)
    assert (dict(found.sources), named_stacks(found)) == ({}, {"main": 3})
    assert [each.code for each in found.run.warnings] == ["fleet-files-skipped"]


def test_stretches_are_joined_without_losing_time(tmp_path):
    made = Sketch()
    rows = [(n * 100 * MS, 100 * MS, 0, 60 * MS, 40 * MS, 0, 0, 0) for n in range(50)]
    helper = made.thread(100, 101, "helper")
    rows += [(n * 100 * MS, 100 * MS, helper, MS, 99 * MS, 0, 0, 0) for n in range(50)]
    stalls = np.array([(2310 * MS, 80 * MS, 0, 0)], STALL)
    profile = replace(made.build(), stretches=np.sort(np.array(rows, STRETCH)), stalls=stalls)
    put_window(tmp_path, profile)
    found = read(tmp_path)
    assert thread_states(found) == thread_states(profile)
    starts = found.stretches["time_ns"] // MS
    assert starts.tolist() == [0, 0, 1000, 2000, 2300, 2400, 3000, 4000]


def test_a_pools_waits_for_work_are_summed_and_no_other_wait_is(tmp_path):
    profile = profile_of({"a;b": 1})
    rows = np.repeat(profile.all_samples, 61)
    rows["metric"], rows["value"] = Metric.BLOCKED, [10 * MS] * 60 + [2000 * MS]
    rows["time_ns"], rows["labels"] = np.arange(61) * 25 * MS, [1, 0] * 30 + [1]
    put_window(tmp_path, replace(profile, samples=rows, label_sets=[(), (FOR_WORK,)]))
    (window,) = pyarrow.parquet.ParquetFile(*window_paths(tmp_path)).read().to_pylist()
    found = [(x["labels"] != "{}", x["count"], x["value"] // MS) for x in window["samples"]]
    assert [x[1:] for x in found if x[0]] == [(20, 200), (10, 100), (1, 2000)]
    assert [x[1:] for x in found if not x[0]] == [(1, 10)] * 30


def test_stacks_too_deep_to_hold_say_where_they_stop(tmp_path, monkeypatch):
    monkeypatch.setattr(stack_lists, "MOST_FRAMES", 6)
    put_window(tmp_path, profile_of({"a;b": 1, "a;b;c;d;e;f;g": 1}))
    found = read(tmp_path)
    assert named_stacks(found) == {"a;b": 1, f"{TRUNCATED.function.name};d;e;f;g": 1}
    assert found.samples["end"].tolist() == [End.ROOT, End.TOO_DEEP]


def test_other_tools_read_the_place_as_the_manual_says(tmp_path, monkeypatch):
    truth = Simulation(hosts=2, windows=2, service="a/b c").write(tmp_path / "profiles")
    monkeypatch.chdir(tmp_path)
    query = re.search(r"in DuckDB:\n\n```sql\n(.*?)```", MANUAL, re.DOTALL)[1]
    found = {(host, "1.0", name): s * 1e9 for host, name, s in duckdb.sql(query).fetchall()}
    assert found == pytest.approx(dict(truth))
    frame = pandas.read_parquet("profiles/truestack-v1/windows")
    assert (set(frame["service"]), set(frame["date"])) == ({"a/b c"}, {"2025-03-01"})
    assert sum(each["value"] for rows in frame["samples"] for each in rows) == truth.total()
    assert json.loads(frame["origin"][0]).keys() == {"host", "service", "version", "zone"}

    # One window stays in its own file, as a late one would.
    place, late = open_place("profiles"), window_paths(tmp_path / "profiles")[0]
    data = late.read_bytes()
    late.unlink()
    [day] = catalog.days(place, catalog.services(place))
    assert roll_up(place, day, DuckDbBuilder(), pytest.fail).rolled == 3
    place.put(str(late.relative_to(place.folder)), data)
    found = {(host, "1.0", name): s * 1e9 for host, name, s in duckdb.sql(query).fetchall()}
    assert found == pytest.approx(dict(truth))


def test_the_manual_names_every_column_and_table():
    def names(kind):
        if isinstance(kind, dict):
            return [name for key, each in kind.items() for name in (key, *names(each))]
        return names(kind[0]) if isinstance(kind, list) else []

    wanted = [*names(schema.WINDOW), *schema.SOURCE, *tables.daily_tables(tables.DUCKDB)]
    assert [name for name in wanted if f"`{name}`" not in MANUAL] == []


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.integers(1, 40), st.lists(st.lists(st.text()), min_size=1, max_size=20), st.integers(1, 9)
)
def test_a_file_without_statistics_holds_the_same_rows(width, column, rows_in_a_group):
    table, out = pyarrow.table({f"c{n}": [*column, ["x"]] for n in range(width)}), io.BytesIO()
    pyarrow.parquet.write_table(table, out, rows_in_a_group, write_page_index=True)
    slim = without_statistics(out.getvalue())
    file = pyarrow.parquet.ParquetFile(io.BytesIO(slim))
    chunk = file.metadata.row_group(0).column(0)
    assert file.read().equals(table)
    assert (chunk.is_stats_set, chunk.has_column_index, chunk.has_offset_index) == (False,) * 3
    assert len(slim) < len(out.getvalue())


@settings(max_examples=200, derandomize=True)
@given(st.text(max_size=150) | st.sampled_from(["..", "a/../b", "%2F", "\ud800"]), st.text())
def test_any_service_has_a_folder_of_its_own(service, other):
    key = layout.WindowKey(layout.service_folder(service), "2025-03-01", 1, 2, "0" * 16, "0" * 8)
    assert layout.parse(key.key) == key
    assert max(map(len, key.key.split("/"))) < 255
    assert (layout.service_folder(other) == key.service) == (other == service)


def test_names_and_labels_stay_text(tmp_path):
    place, text = tmp_path / "it's [a] *?{0}", '\'); DROP TABLE chosen; -- "é" ../%2F\0'
    put_window(tmp_path / "it's a xy{0}", profile_of({"decoy": 1}), service=text, host=text)
    profile = profile_of({(js(text), js("lone \ud800")): 1})
    put_window(place, profile, service=text, host=text, version=text, labels={text: text})
    put_window(place, profile, host="other")
    for key in ("service", "host", "version", text):
        found = read(place, labels=[(key, text)])
        assert own_times(found, key) == {(text, "lone \\ud800"): MS}
    assert found.stack(found.samples["stack"][0])[0].function.name == text


def test_the_writer_loads_no_engine():
    code = "import sys, truestack.fleet.writing.encoding\n"
    code += "print({'duckdb', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
