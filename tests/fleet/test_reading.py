"""A place read into a profile: in full, summed, and at each step of a rollup."""

import json
import shlex
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.support.fleets import at, own_times, put_batch, put_window, read, window_paths
from tests.support.profiles import MS, Sketch, js, named_stacks, profile_of
from truestack.analysis.deopts import deopt_sites
from truestack.analysis.memory import levels, pauses
from truestack.analysis.moments import parse_moment
from truestack.analysis.routes import label_costs
from truestack.analysis.selection import Selection, SelectionError, parse_label, select
from truestack.analysis.stalls import Activity, stalls
from truestack.analysis.thread_states import thread_states
from truestack.errors import FormatError
from truestack.fleet import layout
from truestack.fleet.places import open_place
from truestack.fleet.reading import profiles, statements, tasks
from truestack.fleet.reading.profiles import Grain, open_fleet
from truestack.fleet.simulation import Simulation
from truestack.model.memory import COLLECTION, READING
from truestack.model.metrics import Metric
from truestack.model.wall_time import REQUEST, STALL, STRETCH
from truestack.views.wait_wording import stall_filter

# Two hours and a half, in which the version changes.
FLEET = Simulation(
    hosts=2,
    windows=5,
    every_s=1800,
    rate_hz=0.2,
    version=lambda host, window: "new" if window >= 3 else "old",
    functions=10,
    stacks=20,
)
KEYS = ("host", "version")


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    return folder, FLEET.write(folder)


@pytest.fixture
def place(written, tmp_path):
    return shutil.copytree(written[0], tmp_path / "place")


@pytest.fixture
def truth(written):
    return written[1]


@pytest.fixture
def summing(monkeypatch):
    monkeypatch.setattr(profiles, "MOST_ROWS_IN_FULL", 0)


@pytest.fixture(
    params=["in full", pytest.param("summed", marks=pytest.mark.exhaustive), "rolled up"]
)
def reader(request, monkeypatch):
    """Reads a folder, of one service and day, in each of the ways."""
    if request.param != "in full":
        monkeypatch.setattr(profiles, "MOST_ROWS_IN_FULL", 0)

    def read_so(folder, grain=None, **filters):
        if request.param == "rolled up" and window_paths(folder):
            put_batch(folder, window_paths(folder))
        return read(folder, grain, **filters)

    return read_so


def true_between(first_s, last_s):
    found = Counter()
    for window in FLEET.each_window():
        seconds = window.number * FLEET.every_s + window.profile.samples["time_ns"] / 1e9
        rows = window.profile.samples[(seconds >= first_s) & (seconds < last_s)]
        for (name,), value in own_times(replace(window.profile, samples=rows)).items():
            found[window.origin.host, window.origin.version, name] += value
    return found


def codes(profile):
    return [each.code for each in profile.run.warnings]


def test_windows_add_up_to_the_truth(place, truth, reader):
    found = reader(place)
    assert own_times(found, *KEYS) == truth
    assert (found.run.started, found.run.wall_ns) == (at(0).timestamp(), 9000 * 10**9)
    assert (found.run.cpu_ns, codes(found)) == (truth.total(), [])


def test_a_range_cuts_through_windows_and_hours(place, reader):
    found = reader(place, since=at(1000), until=at(8000))
    assert own_times(found, *KEYS) == true_between(1000, 8000)


def test_labels_choose_windows_and_samples(place, truth, reader):
    found = reader(place, labels=[("zone", "b"), ("version", "n*"), ("service", "shop")])
    assert own_times(found, *KEYS) == {k: n for k, n in truth.items() if k[:2] == ("host-1", "new")}
    routed = reader(place, labels=[("route", "GET /1"), ("host", "host-0")])
    assert {key[:2] for key in own_times(routed, "route", "host")} == {("GET /1", "host-0")}


def test_one_window_opens_in_full_after_its_rollup(place, summing):
    key = layout.parse(str(window_paths(place)[5].relative_to(place)))
    before = read(place, labels=[("window", key.window_id)])
    put_batch(place, window_paths(place))
    after = read(place, labels=[("window", key.window_id)])
    assert (after.run.summed, after.run.started) == (False, key.start_ns / 1e9)
    assert after.samples["time_ns"].tolist() == before.samples["time_ns"].tolist() != []
    assert named_stacks(after) == named_stacks(before)


STEPS_OF_ROLLUPS = {
    "killed before it finished": [(slice(None), {"finish": False})],
    "killed before it removed the files": [(slice(None), {"remove": False})],
    "a late window": [(slice(1, None), {})],
    "a second batch": [(slice(0, None, 3), {}), (slice(None), {})],
    "two at once": [(slice(0, 7), {"remove": False}), (slice(1, None), {"remove": False})],
}


@pytest.mark.exhaustive
@pytest.mark.parametrize("steps", STEPS_OF_ROLLUPS.values(), ids=STEPS_OF_ROLLUPS)
def test_no_window_counts_twice_or_is_missed(place, truth, summing, steps):
    for which, how_far in steps:
        put_batch(place, window_paths(place)[which], **how_far)
    found = read(place)
    assert (own_times(found, *KEYS), found.run.cpu_ns, codes(found)) == (truth, truth.total(), [])


def test_a_rollup_may_remove_files_under_a_reader(place, truth):
    with open_fleet(place, Selection()) as fleet:
        put_batch(place, window_paths(place))
        found = fleet.profile()
    assert (own_times(found, *KEYS), codes(found)) == (truth, [])


def test_daily_tables_are_preferred(place, truth, summing):
    batch = put_batch(place, window_paths(place), remove=False)
    for path in [
        *window_paths(place),
        *batch.glob("window_files/*"),
        *batch.glob("samples_by_h*/*"),
    ]:
        path.write_bytes(b"not to be read")
    found = read(place)
    assert (own_times(found, *KEYS), codes(found)) == (truth, [])


@pytest.mark.exhaustive
@pytest.mark.parametrize("table", ["windows", "samples_by_day", "stacks"])
def test_a_batchs_windows_stand_in_for_a_damaged_table(place, truth, summing, table):
    part = put_batch(place, window_paths(place)) / table / "0.parquet"
    part.unlink() if table == "stacks" else part.write_bytes(part.read_bytes()[:100])
    found = read(place)
    assert (own_times(found, *KEYS), codes(found)) == (truth, ["fleet-files-skipped"])


def test_a_damaged_window_is_skipped_and_leaves_a_gap(tmp_path):
    keys = [put_window(tmp_path, profile_of({f"f{n}": 1}), 60 * n) for n in range(4)]
    flipped = bytearray((tmp_path / keys[1]).read_bytes())
    flipped[len(flipped) // 3] ^= 1
    (tmp_path / keys[1]).write_bytes(flipped)
    (tmp_path / keys[2]).write_bytes(b"")
    found = read(tmp_path)
    skipped, gap = found.run.warnings
    assert named_stacks(found) == {"f0": 1, "f3": 1}
    assert (skipped.arguments["file"], skipped.arguments["more"]) == (str(tmp_path / keys[1]), 1)
    assert (gap.arguments["start"], gap.arguments["seconds"]) == (at(60).timestamp(), 120)
    assert (found.samples["time_ns"] // 10**9).tolist() == [0, 180]


def test_a_file_with_the_right_checksum_may_still_be_no_window(tmp_path):
    key = layout.parse(put_window(tmp_path, profile_of({"main": 1})))
    other = key._replace(window_id="0" * 16, checksum=layout.checksum(b"junk"))
    (tmp_path / other.key).write_bytes(b"junk")
    found = read(tmp_path)
    assert (named_stacks(found), codes(found)) == ({"main": 1}, ["fleet-files-skipped"])


def test_dropped_windows_and_each_hosts_gaps_are_told(tmp_path, reader):
    for host, second, dropped in ("a", 0, 0), ("a", 180, 2), ("b", 60, 0), ("b", 120, 1):
        put_window(tmp_path, profile_of({"main": 1}), second, host=host, dropped=dropped)
    gap, dropped = (each.arguments for each in reader(tmp_path).run.warnings)
    assert (gap["gaps"], gap["host"], gap["seconds"]) == (1, "a", 120)
    assert dropped == {"windows": 3, "hosts": 2}


def test_a_window_that_began_the_day_before_is_found(tmp_path):
    put_window(tmp_path, profile_of({"main": 2000}), 86399)
    assert named_stacks(read(tmp_path, since=at(86400))) == {"main": 1000}


def test_a_newer_format_is_refused(place):
    (place / "truestack-v2").mkdir()
    with pytest.raises(FormatError, match=r"format 2.*upgrade truestack"):
        read(place)


def test_filters_that_choose_nothing_say_what_there_is(place):
    with pytest.raises(SelectionError, match="has windows of 2025-03-01"):
        read(place, since=at(10**6))
    with pytest.raises(SelectionError, match=r"no label matches 'host=x'.*host-1"):
        read(place, labels=[("host", "x")])


def heap(pid, *sizes):
    made = Sketch()
    thread = made.thread(pid, pid, "node")
    for size in sizes:
        made.run_for(1, "keep", thread=thread, weight_ns=size, metric=Metric.RETAINED)
    return made.build()


def test_retained_is_the_last_reading_of_each_live_heap(tmp_path, reader):
    for second, pid, sizes in (0, 7, (1, 2)), (60, 8, (10, 20)), (4000, 8, (400, 300)):
        put_window(tmp_path, heap(pid, *sizes), second)
    put_window(tmp_path, heap(7, 5000), 0, host="b")

    def retained(**filters):
        return own_times(reader(tmp_path, metric=Metric.RETAINED, **filters), "host")

    assert retained() == {("a", "keep"): 300, ("b", "keep"): 5000}
    assert retained(until=at(200)) == {("a", "keep"): 20, ("b", "keep"): 5000}


def busy_window(stall_ms, resident, culprit="slow"):
    """Its stall starts with it, which is where sums are put."""
    made = Sketch(loops_watched=True)
    route = made.builder.labels({"route": "GET /"})
    made.run_for(stall_ms, "main", culprit).run_for(500, "main", "usual", labels=route, request=1)
    made.run_for(1, "main", "read", metric=Metric.BLOCKED).deopt(js("usual", 3))
    return replace(
        made.build(),
        stalls=np.array([(0, stall_ms * MS, 0, 0)], STALL),
        stretches=np.array([(0, 900 * MS, 0, 600 * MS, 300 * MS, 0, 0, 0)], STRETCH),
        requests=np.array([(200 * MS, 7 * MS, 0, route, 1, 1, 0)], REQUEST),
        memory=np.array([(5, 0, 0, resident)], READING),
        collections=np.array([(300 * MS, 2 * MS, 2 * MS, 0, 0, 1, 1, 1)], COLLECTION),
    )


def test_sums_keep_stalls_states_requests_memory_and_deopts(tmp_path, reader):
    for number, (stall_ms, resident) in enumerate([(60, 20), (90, 50), (70, 10), (80, 30)]):
        put_window(tmp_path, busy_window(stall_ms, resident, f"slow{number}"), 60 * number)
    found = reader(tmp_path)
    assert [(x.function.name, x.parts_ns[Activity.RUNNING] // MS) for x in stalls(found)] == [
        ("slow0", 60),
        ("slow1", 90),
        ("slow2", 70),
        ("slow3", 80),
    ]
    assert int(found.samples["count"].sum()) == 2300
    assert named_stacks(found.showing(Metric.BLOCKED)) == {"main;read": 4}
    assert thread_states(found)[0][:2] == (2400 * MS, 1200 * MS)
    assert label_costs(found)[0][:3] == ("GET /", 4, 28 * MS)
    assert [(each.start, each.peak, each.end) for each in levels(found)] == [(20, 50, 30)]
    assert [each[2:5] for each in pauses(found)] == [(4, 8 * MS, 2 * MS)]
    [site] = deopt_sites(found)
    assert (len(site.events), site.check.line, site.cost_ns is None) == (4, 3, found.run.summed)


def test_of_many_stalls_the_longest_are_kept(tmp_path, summing, monkeypatch):
    monkeypatch.setattr(statements, "_MOST_WINDOWS_FOR_STALLS", 2)
    for number, stall_ms in enumerate([60, 90, 70, 80]):
        put_window(tmp_path, busy_window(stall_ms, 1), 60 * number)
    found = read(tmp_path)
    assert (found.stalls["span_ns"] // MS).tolist() == [90, 80]
    assert {"stalls": 4, "kept": 2} in [each.arguments for each in found.run.notes]
    # As a report suggests, to look into one.
    first = read(tmp_path, start_ns=60 * 10**9, end_ns=60 * 10**9 + 90 * MS)
    assert named_stacks(first) == {"main;slow": 90}


def test_a_stalls_options_lead_to_its_host_and_date(tmp_path, reader):
    put_window(tmp_path, busy_window(60, 1), host="early")
    put_window(tmp_path, busy_window(90, 1, "culprit"), 30, host="it's late")
    found = reader(tmp_path)
    options = shlex.split(stall_filter(stalls(found)[-1], found))
    given = dict(zip(options[::2], options[1::2], strict=True))
    since, until = parse_moment(given["--since"]), parse_moment(given["--until"])
    shown = reader(tmp_path, since=since, until=until, labels=[parse_label(given["--label"])])
    assert named_stacks(shown) == {"main;culprit": 90}


def test_requests_of_two_watchers_stay_apart(tmp_path):
    for host in "ab":
        put_window(tmp_path, busy_window(60, 1), host=host)
    found = read(tmp_path)
    served = [select(found, Selection(requests=[id_])) for id_ in found.requests["id"].tolist()]
    assert sorted(list(own_times(each, "host")) for each in served) == [
        [("a", "usual")],
        [("b", "usual")],
    ]


def test_many_processes_are_pooled_but_for_what_is_asked(place, truth, summing, monkeypatch):
    monkeypatch.setattr(tasks, "_MOST_PROCESSES_APART", 1)
    pooled = read(place)
    assert {key[:3] for key in own_times(pooled, *KEYS, "service")} == {(None, None, "shop")}
    assert (len(set(pooled.samples["thread"])), own_times(pooled).total()) == (1, truth.total())
    assert own_times(read(place, Grain(apart=KEYS)), *KEYS) == truth
    assert own_times(read(place, processes=["4100"]), *KEYS) == truth


@pytest.mark.exhaustive
@pytest.mark.parametrize("step_s", [1800, 3600])
def test_sums_keep_steps_of_time_and_parts_apart(place, reader, step_s):
    found = reader(place, Grain(part="host = 'host-1'", step_ns=step_s * 10**9))
    step = replace(found, samples=found.samples[found.samples["time_ns"] == 3600 * 10**9])
    assert own_times(step, *KEYS) == true_between(3600, 3600 + step_s)
    assert {key[:2] for key in own_times(found, "host", "part")} == {
        ("host-0", "0"),
        ("host-1", "1"),
    }


def test_sums_cannot_be_cut_by_time_afterwards(place, summing):
    with pytest.raises(SelectionError, match="sums"):
        select(read(place), Selection(since=at(100)))


def test_a_sum_may_count_more_than_a_row_can(tmp_path, summing):
    for second in (0, 60, 120):
        put_window(tmp_path, Sketch().run_for(1, "main", count=2**32 - 1).build(), second)
    found = read(tmp_path)
    assert (named_stacks(found), own_times(found).total()) == ({"main": 3 * 2**32 - 3}, 3 * MS)


def test_a_list_of_tables_cannot_lead_out_of_its_batch(place, truth):
    batch = put_batch(place, window_paths(place), remove=False)
    (batch / layout.DONE).write_text(json.dumps({"tables": {"windows": ["../../x.parquet"]}}))
    found = read(place)
    assert (own_times(found, *KEYS), codes(found)) == (truth, ["fleet-files-skipped"])


def test_an_object_store_reads_as_a_folder_does(place, truth, summing, s3_place):
    put_batch(place, window_paths(place)[:7])
    store = open_place(s3_place)
    for entry in open_place(place).list():
        store.put_file(entry.key, place / entry.key)
    found = read(Path(s3_place), since=at(1000))
    assert own_times(found, *KEYS) == true_between(1000, 9000)
    assert "function function_0" in found.sources["/srv/app/module_0.js"]
