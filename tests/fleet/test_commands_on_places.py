"""The reading commands, `sql` and the API, given a place."""

import io
import json
import re
import subprocess
import sys
from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import product
from pathlib import Path

import pytest

import truestack as api
from tests.support.command import truestack
from tests.support.fleets import at, own_times, put_batch, put_window, read, window_paths
from tests.support.metrics import every_metric
from tests.support.profiles import APP, Sketch, js, profile_of
from truestack import store
from truestack.analysis.moments import parse_moment
from truestack.analysis.selection import Selection
from truestack.errors import TruestackError
from truestack.fleet.reading.profiles import open_fleet
from truestack.fleet.simulation import Simulation
from truestack.fleet.sql.answers import QueryError, run_query
from truestack.fleet.sql.views import VIEWS
from truestack.views.terminal.query_results import print_rows_as_json

MANUAL = (Path(__file__).parents[2] / "docs" / "fleet-format.md").read_text()


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Some windows are rolled up, some are not, and some are both."""
    folder = tmp_path_factory.mktemp("fleet")
    truth = Simulation(hosts=2, windows=3, rate_hz=10, functions=8, stacks=16).write(folder)
    put_batch(folder, window_paths(folder)[:4], remove=False)
    window_paths(folder)[0].unlink()
    return folder, truth


def by(truth, index):
    found = Counter()
    for key, value in truth.items():
        found[key[index]] += value
    return found


def answer(folder, query, **filters):
    with open_fleet(folder, Selection(**filters)) as opened:
        return list(run_query(opened.choice, query).rows)


def test_report_splits_a_place_by_host(fleet):
    folder, truth = fleet
    report = json.loads(truestack("report", folder, "--by", "host", "--json").stdout)
    found = {row["value"]: row["ms"] * 1e6 for row in report["groups"]}
    assert found == pytest.approx(dict(by(truth, 0)))


def test_export_takes_dates_and_labels(fleet):
    filters = "--since", at(60).isoformat(), "--until", "2025-03-01T00:02Z", "--label", "zone=b"
    lines = truestack("export", fleet[0], "-f", "jsonl", *filters).stdout.splitlines()
    [window] = (
        each
        for each in Simulation(hosts=2, windows=2, rate_hz=10, functions=8, stacks=16).each_window()
        if (each.origin.host, each.number) == ("host-1", 1)
    )
    assert sum(json.loads(line)["count"] for line in lines) == len(window.profile.samples)
    assert {json.loads(line)["labels"]["host"] for line in lines} == {"host-1"}


def test_merge_saves_a_part_of_a_place(fleet, tmp_path):
    folder, truth = fleet
    truestack("merge", folder, "--label", "host=host-0", "-o", tmp_path / "out")
    found = own_times(store.load(tmp_path / "out"), "host", "version")
    assert found == {key: value for key, value in truth.items() if key[0] == "host-0"}


@pytest.mark.exhaustive
def test_deopts_and_view_take_a_place(tmp_path):
    put_window(tmp_path / "p", Sketch().run_for(5, "main").deopt(js("main", 3)).build())
    assert "wrong map" in truestack("deopts", tmp_path / "p", "--label", "host=a").stdout
    truestack("view", "p", "--no-open", cwd=tmp_path)
    assert (tmp_path / "p.html").read_text().lower().startswith("<!doctype html")


def test_the_api_takes_a_place_and_a_length_is_that_long_ago(tmp_path):
    now = round((datetime.now(UTC) - at(0)).total_seconds())
    for hours, name in (5, "old"), (3, "middle"), (1, "recent"):
        put_window(tmp_path, profile_of({name: 1}), now - 3600 * hours, host=name)

    def names(profile):
        return sorted(profile.functions()["name"])

    assert names(api.load(tmp_path, since="4h", until="2h")) == ["middle"]
    assert names(api.load(str(tmp_path), since="4h ago")) == ["middle", "recent"]
    assert names(api.load(tmp_path).filter(label={"host": "old"})) == ["old"]


def test_the_api_opens_a_place_on_a_metric(tmp_path):
    put_window(tmp_path, every_metric().build())
    opened, filtered = api.load(tmp_path, metric="blocked"), api.load(tmp_path)
    assert (opened.metric, filtered.metric) == ("blocked", "cpu")
    assert opened.sample_count == filtered.filter(metric="blocked").sample_count > 0


@pytest.mark.parametrize("hours", [-3, 3])
def test_a_time_of_day_is_the_last_such(hours):
    then = datetime.now(UTC).replace(microsecond=0) + timedelta(hours=hours)
    assert parse_moment(f"{then:%H:%M:%S}Z") == then - timedelta(days=hours > 0)


@pytest.mark.parametrize("hours", [(-1, 1), (-3, -2), (2, 3)])
def test_a_range_of_times_of_day_ends_after_it_starts(hours):
    now = datetime.now(UTC)
    since, until = (parse_moment(f"{now + timedelta(hours=n):%H:%M}Z") for n in hours)
    chosen = Selection(since=since, until=until)
    assert chosen.since <= now
    assert chosen.until - chosen.since == timedelta(hours=hours[1] - hours[0])


def test_sql_prints_json(fleet):
    folder, truth = fleet
    query = "SELECT name, sum(value) AS ns, min(time)::DATE AS d FROM samples GROUP BY 1 ORDER BY 2"
    assert json.loads(truestack("sql", folder, query, "--json").stdout) == [
        {"name": name, "ns": ns, "d": "2025-03-01"}
        for name, ns in sorted(by(truth, 2).items(), key=lambda each: each[1])
    ]


def test_a_time_with_a_zone_is_printed_in_utc():
    out, noon = io.StringIO(), datetime.fromisoformat("2030-05-17T12:00+02:00")
    print_rows_as_json(["times"], iter([([noon],)]), out)
    assert json.loads(out.getvalue()) == [{"times": ["2030-05-17T10:00:00Z"]}]


def test_sql_prints_a_table_of_plain_text(tmp_path):
    put_window(tmp_path, profile_of({"\x1b[2J": 12}))
    assert truestack(
        "sql", tmp_path, "SELECT name, count(*) AS n FROM samples GROUP BY 1"
    ).stdout == ("name      n\n\\x1b[2J  12\n")


def test_the_manuals_query_gives_the_totals_of_the_report(fleet):
    query = re.search(r"each function:\n\n```sql\n(.*?)```", MANUAL, re.DOTALL)[1]
    functions = api.load(fleet[0]).functions()
    totals = dict(zip(functions["name"], functions["total_ms"] / 1000, strict=True))
    assert dict(answer(fleet[0], query)) == pytest.approx(totals)


def test_the_manual_names_every_view_and_its_columns(fleet):
    with open_fleet(fleet[0], Selection()) as opened:
        names = [
            name
            for view in VIEWS
            for name in (view, *run_query(opened.choice, f"FROM {view}").columns)
        ]
    assert [name for name in names if f"`{name}`" not in MANUAL] == []


def test_views_hold_the_chosen_windows_once(fleet):
    assert answer(fleet[0], "SELECT count(*), count(DISTINCT window_id) FROM windows") == [(6, 6)]
    query = "SELECT min(time) >= '2025-03-01 00:01:30', list(DISTINCT host) FROM samples"
    assert answer(fleet[0], query, since=at(90), labels=[("zone", "a")]) == [(True, ["host-0"])]
    assert answer(fleet[0], "SELECT count(*) FROM hours", since=at(10**6)) == [(0,)]


@pytest.mark.parametrize(
    ("query", "told"),
    [
        ("SELEC 1", "syntax error"),
        ("FROM nothing_such", "The views are windows"),
        ("SELECT host::INT FROM windows", "Could not convert"),
    ],
)
def test_a_bad_query_gets_one_line(fleet, query, told):
    with pytest.raises(QueryError, match=told) as raised:
        answer(fleet[0], query)
    assert "\n" not in str(raised.value)


def test_processes_of_equal_name_and_pid_are_told_apart_by_their_hosts(fleet):
    def hosts_named(*options):
        lines = truestack("report", fleet[0], *options).stdout.splitlines()
        return {line.split()[0]: set(re.findall(r" on (host-\d)", line)) for line in lines if line}

    found = hosts_named()
    assert (found["Processes"], len(found["Wall"])) == ({"host-0", "host-1"}, 1)
    assert set().union(*hosts_named("--by", "thread").values()) == {"host-0", "host-1"}


def test_a_mix_of_services_is_told(tmp_path):
    for service, second in product(("shop", "mail"), (0, 60)):
        put_window(tmp_path, profile_of({"main": 5}), second, service=service, version=str(second))
    told = "windows-of-several-services"
    assert told in [each.code for each in read(tmp_path).run.notes]
    assert told not in [x.code for x in read(tmp_path, labels=[("service", "shop")]).run.notes]
    said = truestack("diff", tmp_path, "--before", "version=0", "--after", "version=60").stdout
    assert "both: these windows are of 2 services" in said


def test_a_damaged_window_is_named_before_a_damaged_text(tmp_path):
    profile = Sketch({APP: "function main() {}"}).run_for(1, "main").build()
    window, _ = (tmp_path / put_window(tmp_path, profile, second) for second in (0, 60))
    for path in window, *tmp_path.glob("*/sources/*/*"):
        path.write_bytes(b"")
    [warning] = read(tmp_path).run.warnings
    assert (warning.arguments["file"], warning.arguments["more"]) == (str(window), 1)


def test_a_strangers_file_is_not_blamed_for_an_empty_time(tmp_path):
    (tmp_path / put_window(tmp_path, profile_of({"main": 1}))).with_name("mine.parquet").touch()
    with pytest.raises(TruestackError, match="no window passes these filters"):
        read(tmp_path, since=at(3600))


def test_what_is_nearly_a_place_gets_advice(tmp_path):
    with pytest.raises(TruestackError, match="is empty; `truestack watch` stores"):
        api.load(tmp_path)
    window = tmp_path / put_window(tmp_path, profile_of({"main": 1}))
    for part in window, window.parent, tmp_path / "truestack-v1":
        with pytest.raises(TruestackError, match=re.escape(f"a place: name {tmp_path}, and")):
            api.load(part)
    with pytest.raises(TruestackError, match="gs:// is not supported"):
        api.load("gs://bucket/profiles")


def test_sql_refuses_a_folder_without_windows(tmp_path):
    assert "holds no windows" in truestack("sql", tmp_path, "SELECT 1", status=1).stderr


@pytest.mark.parametrize("words", [["report"], ["sql", "SELECT 1"]], ids=lambda words: words[0])
def test_without_the_extra_one_line_says_what_to_install(fleet, words):
    code = """import sys
sys.modules.update(dict.fromkeys(["duckdb", "arro3", "obstore"]))
from truestack.cli.main import main
main()"""
    command = [sys.executable, "-c", code, words[0], fleet[0], *words[1:]]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    [line] = result.stderr.splitlines()
    assert (result.returncode, "pip install 'truestack[fleet]'" in line) == (1, True)
