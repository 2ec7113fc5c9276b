"""Every command that reads a profile, and the API, with each metric."""

import json
import re

import numpy as np
import pytest

import truestack as api
from tests.support.command import truestack
from tests.support.metrics import FILES, KIB, MEMORY, SELF, USERS, add, every_metric, read_heap
from tests.support.profiles import MS, Sketch
from truestack.model.metrics import Metric
from truestack.views.units import byte_size, duration


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return every_metric().save(tmp_path_factory.mktemp("metrics") / "p.truestack")


def report(*arguments):
    return json.loads(truestack("report", *arguments, "--json").stdout)


def test_without_a_metric_there_is_only_cpu_time(path):
    document = report(path)
    assert {row["name"]: row["self_ms"] for row in document["functions"]} == SELF["cpu"]
    assert (document["samples"], document["sampled_ms"]) == (45, 45)
    assert document["events"] == [{"name": "cpu-clock", "samples": 45}]
    assert (document["metric"], document["metrics"]) == ("cpu", list(SELF))
    assert (
        truestack("export", path, "-f", "folded").stdout == "main 5\nmain;render 30\nmain;zip 10\n"
    )
    assert api.load(path).sample_count == 45


@pytest.mark.parametrize("metric", ["blocked", "retained"])
def test_json_has_each_metric_in_its_unit(path, metric):
    document = report(path, "--metric", metric, "--top-down")
    key, step = ("bytes", KIB) if metric in MEMORY else ("ms", 1)
    for rows in (document["functions"], document["tree"]):
        assert {row["name"]: row[f"self_{key}"] / step for row in rows} == SELF[metric]
        assert all(row["self_ms"] is None for row in rows) == (metric in MEMORY)
    assert document["threads"][0][key] / step == sum(SELF[metric].values())
    assert (document["sampled_ms"], document["events"][0]["samples"]) == (45, 45)


@pytest.mark.parametrize(
    ("options", "row"),
    [
        ("--metric allocated --functions", r"600 KiB +85.7% .* parse"),
        ("--metric retained --bottom-up --until 57ms", r"bytes +share[^$]*50.0 KiB +33.3% +buffer"),
        ("--metric allocated --lines parse", r"600 KiB .* line 7"),
        ("--metric awaited --lines query", r"135 ms .* line 7"),
        (
            "--metric blocked --by route",
            r"300 ms +88.2% +GET /files/\* +execSync\n.*\(no route\) +read",
        ),
        ("--metric allocated", r"600 KiB +85.7% .* parse"),
    ],
)
def test_views_write_the_unit(path, options, row):
    assert re.search(row, truestack("report", path, *options.split()).stdout)


def test_groups_cover_every_sample(path, tmp_path):
    rows = report(path, "--by", "route")["groups"]
    assert [(row["value"], row["ms"], row["hottest"]["name"]) for row in rows] == [
        (USERS, 30, "render"),
        (FILES, 10, "zip"),
        (None, 5, "main"),
    ]
    made = Sketch().run_for(2, "a")
    made.run_for(1, "b", thread=made.thread(100, 101, "worker"))
    made.run_for(4, "c", thread=made.thread(200, 200, "sh", "sh"))
    rows = report(made.save(tmp_path / "p"), "--by", "process")["groups"]
    assert [(row["pid"], row["process"], row["ms"]) for row in rows] == [
        (200, "sh", 4),
        (100, "node", 3),
    ]
    rows = report(tmp_path / "p", "--by", "thread")["groups"]
    assert [(row["pid"], row["tid"], row["thread"], row["ms"]) for row in rows] == [
        (200, 200, "sh", 4),
        (100, 100, "node", 2),
        (100, 101, "worker", 1),
    ]
    assert "worker 101 in node 100" in truestack("report", tmp_path / "p", "--by", "thread").stdout


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("report --by rout", 1, "--by takes 'process', 'thread', 'package', 'route', 'version'"),
        ("report --label route", 2, "is no KEY=VALUE"),
        ("report --since noon", 2, "is no moment"),
        ("report --metric retained --until 9ms", 1, "readings from 0.06 to 0.06 s"),
        ("deopts --metric blocked", 2, "can only be cpu"),
    ],
)
def test_a_wrong_choice_is_explained(path, words, status, message):
    assert message in truestack(*words.split(), path, status=status).stderr


def test_a_file_without_cpu_time_opens_on_its_first_metric(tmp_path):
    made = read_heap(add(Sketch(), Metric.ALLOCATED, KIB, "f", times=2), {"g": KIB})
    document = report(made.save(tmp_path / "p"))
    assert (document["metric"], document["samples"], document["events"]) == ("allocated", 2, [])
    refusal = truestack("report", tmp_path / "p", "--metric", "cpu", status=1).stderr
    assert "has no CPU time; --metric takes allocated, retained" in refusal


def test_diff_and_its_gate_speak_of_bytes(tmp_path):
    runs = [
        add(Sketch().run_for(9, "f"), Metric.ALLOCATED, 64 * KIB, "f", times=n).save(
            tmp_path / f"{n}"
        )
        for n in (160, 480)
    ]
    truestack("diff", *runs, "--fail-above", "10")
    result = truestack("diff", *runs, "--fail-above", "10", "--metric", "allocated", status=1)
    assert re.search(r"self bytes[^$]*10.0 MiB +30.0 MiB +\+20.0 MiB", result.stdout)
    assert "allocated memory is 200.0% larger" in result.stderr
    document = json.loads(truestack("diff", *runs, "--metric", "allocated", "--json").stdout)
    assert (document["unit"], document["overall"]["change"]) == ("bytes", 20 << 20)


def test_the_api_filters_in_any_order_and_saves_every_metric(path, tmp_path):
    api.load(path).filter(label={"route": USERS}).save(tmp_path / "users")
    users = api.load(tmp_path / "users")
    functions = users.filter(metric="allocated").functions()
    assert (list(functions["name"]), list(functions["self_bytes"])) == (
        ["parse", "main"],
        [600 * KIB, 0],
    )
    assert np.isnan(functions["self_ms"]).all()
    assert users.filter(metric="retained").sample_count == 0
    waits = api.load(path).filter(metric="blocked").filter(until=0.047).samples()
    assert list(waits["weight_ms"]) == pytest.approx([1.5, 0.5], abs=1e-5)
    assert list(waits["label.route"]) == [FILES, None]
    without_cpu = api.load(path).filter(focus="execSync")
    assert (without_cpu.metric, without_cpu.sample_count) == ("cpu", 0)
    with pytest.raises(ValueError, match="metric is one of cpu, blocked"):
        users.filter(metric="wall")


def test_a_merged_file_keeps_its_dates(tmp_path):
    for n, name in enumerate(["early", "late"]):
        made = Sketch(started=1_700_000_000.0 + 3600 * n).run_for(3, name, weight_ns=MS)
        made.save(tmp_path / name)
    truestack("merge", tmp_path / "early", tmp_path / "late", "-o", tmp_path / "both")
    [row] = report(tmp_path / "both", "--since", "2023-11-14T23:00Z")["functions"]
    assert (row["name"], row["self"]) == ("late", 3)


def test_sizes_have_three_digits():
    sizes = [0, 999, 1000, 10 * KIB - 1, 1000 * KIB, 5 << 30, 2000 << 40]
    written = ["0 B", "999 B", "0.98 KiB", "10.0 KiB", "0.98 MiB", "5.00 GiB", "2,000 TiB"]
    assert list(map(byte_size, sizes)) == written


def test_the_time_of_a_fleet_is_in_hours():
    written = [duration(seconds * 1e9) for seconds in (7199, 9000, 7_910_158)]
    assert written == ["7,199 s", "2.50 h", "2,197 h"]
