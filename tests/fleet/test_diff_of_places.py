"""`diff` over places, on seeded fleets whose true figures are known."""

import json
import shutil
from dataclasses import replace

import pytest

from tests.support.command import truestack
from tests.support.profiles import Sketch
from truestack.analysis.selection import Selection, select
from truestack.fleet.places import open_place
from truestack.fleet.reading.for_diff import Wanted, read_sides
from truestack.fleet.simulation import Simulation
from truestack.fleet.writing.encoding import WindowEncoder

# Each host runs three versions in turn, and changes a little later than the one before.
FLEET = Simulation(
    hosts=10,
    windows=15,
    noise=0.15,
    rate_hz=300,
    functions=40,
    stacks=80,
    version=lambda host, window: ("1.0", "1.1", "1.2")[(window > 3 + host % 2) + (window > 9)],
    slowdown={"1.2": {"function_2": 1.05}},
    seed=1,
)
SMALL = Simulation(hosts=2, windows=8, functions=8, stacks=8, slowdown={"2": {"function_1": 2}})
FIRST_HALF, SECOND_HALF = "..2025-03-01T00:04:30Z", "2025-03-01T00:04:30Z.."


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    place = tmp_path_factory.mktemp("fleet")
    return place, FLEET.write(place)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """`host-1` runs the slower version."""
    place = tmp_path_factory.mktemp("small")
    return place, replace(SMALL, version=lambda host, _: str(host + 1)).write(place)


def diff(*arguments, **options):
    return json.loads(truestack("diff", *arguments, "--json", **options).stdout)


def changed(document, part="self"):
    verdicts = {row["name"]: row[part]["verdict"] for row in document["functions"]}
    return {name: verdict for name, verdict in verdicts.items() if verdict != "unclear"}


def test_a_planted_five_percent_is_found_and_the_sums_are_true(fleet):
    place, truth = fleet
    sides = "--before", "version=1.1", "--after", "version=1.2"
    document = diff(place, *sides, "--fail-above", 0, status=1)
    assert [each["name"] for each in document["gate"]["functions"]] == ["function_2"]
    assert changed(document) == {"function_2": "slower"}
    assert document["spread"] == {"hosts": True, "times": True, "for_equal_work": True}
    row = next(each["self"] for each in document["functions"] if each["name"] == "function_2")
    assert abs(row["change"] - 0.05 * row["before"]) < row["error"]
    for side, version, scale in (("before", "1.1", 1), ("after", "1.2", document["scale"])):
        of_version = {key: ns / 1e6 for key, ns in truth.items() if key[1] == version}
        own = sum(ms for key, ms in of_version.items() if key[2] == "function_2")
        assert row[side] == pytest.approx(own * scale)
        assert document[side]["windows"]["amount"] == pytest.approx(sum(of_version.values()))
        assert document[side]["windows"]["hosts"] == 10


def test_none_is_found_between_equal_versions(fleet):
    document = diff(
        fleet[0], "--before", "version=1.0", "--after", "version=1.1", "--fail-above", 0
    )
    assert (changed(document), changed(document, "total")) == ({}, {})


@pytest.mark.exhaustive
def test_what_is_read_is_bounded_by_stacks_and_parts(tmp_path):
    replace(SMALL, windows=40, every_s=5).write(tmp_path)
    wanted = (Wanted(each, tmp_path, Selection(labels=[("zone", each)])) for each in "ab")
    for side in read_sides(*wanted, lambda _, whole, rest: select(whole, rest)):
        assert side.extent.windows == 40
        for split in (side.by_host, side.by_time):
            assert len(split.watched) <= 10
            assert len(split.profile.samples) <= len(split.watched) * SMALL.stacks
            assert sum(split.watched.values()) == side.extent.watched_ns


def test_many_hosts_share_a_few_parts(tmp_path):
    replace(SMALL, hosts=40, windows=1, every_s=5).write(tmp_path)
    wanted = (Wanted(each, tmp_path, Selection(labels=[("zone", each)])) for each in "ab")
    sides = read_sides(*wanted, lambda _, whole, rest: select(whole, rest))
    assert {part for side in sides for part in side.by_host.watched} == set(range(32))
    for split in (side.by_host for side in sides):
        sampled = {split.parts[labels] for labels in split.profile.samples["labels"]}
        assert sampled == set(split.watched)


def test_two_hosts_are_compared_with_a_warning_in_words_and_in_the_page(small, tmp_path):
    page = tmp_path / "diff.html"
    sides = "--before", "host=host-0", "--after", "host=host-1"
    text = " ".join(truestack("diff", small[0], *sides, "-o", page).stdout.split())
    assert "host=host-0 8 windows of 1 host, 2025-" in text
    assert "Errors are from the spread between times." in text
    assert "warning: with fewer than 5 hosts" in text
    listed = text.partition("Changed in self time")[2].partition("Changed in total")[0]
    assert [word for word in listed.split() if word.startswith("function_")] == ["function_1"]
    assert "<html" in page.read_text()


def test_two_times_share_no_sample_even_of_a_window_that_both_cut(small):
    place, truth = small
    document = diff(place, "--before", FIRST_HALF, "--after", SECOND_HALF)
    before, after = (document[side]["windows"] for side in ("before", "after"))
    assert (before["watched_ms"], after["watched_ms"]) == (2 * 270_000, 2 * 210_000)
    assert before["amount"] + after["amount"] == pytest.approx(sum(truth.values()) / 1e6)
    assert before["end"] == after["start"] == "2025-03-01T00:04:30+00:00"
    assert document["overall"]["after"] == pytest.approx(after["amount"] * 270 / 210)
    assert changed(document) == {}


@pytest.mark.exhaustive
def test_two_places_and_a_place_with_a_profile(small, tmp_path):
    replace(SMALL, version=lambda *_: "2", seed=0).write(tmp_path / "later")
    document = diff(small[0], tmp_path / "later", "--label", "host=host-0", "--shares")
    assert changed(document)["function_1"] == "slower"
    assert document["overall"]["change"] == 0
    truestack("merge", tmp_path / "later", "-o", tmp_path / "one.truestack")
    document = diff(small[0], tmp_path / "one.truestack", "--label", "host=host-0")
    assert (changed(document), document["spread"]) == ({"function_1": "slower"}, None)


def test_names_of_hosts_stay_text(tmp_path):

    names = {"host-0": "a'); DROP TABLE chosen; --", "host-1": '"{b}\\'}
    for window in replace(SMALL, windows=2).each_window():
        origin = replace(window.origin, host=names[window.origin.host])
        encoded = WindowEncoder().encode(replace(window, origin=origin))
        open_place(tmp_path).put(encoded.key, encoded.data)
    document = diff(tmp_path, "--before", "zone=a", "--after", "zone=b")
    assert document["warning_codes"][:2] == ["diff-few-hosts", "diff-few-times"]


@pytest.mark.exhaustive
def test_a_damaged_window_is_skipped_with_a_warning(small, tmp_path):
    place = shutil.copytree(small[0], tmp_path / "place")
    min((place / "truestack-v1/windows").rglob("*.parquet")).write_bytes(b"PAR1")
    document = diff(place, "--before", "version=1", "--after", "version=2")
    assert sum(document[side]["windows"]["count"] for side in ("before", "after")) == 15
    assert any("damaged" in warning for warning in document["warnings"])


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ((), 2, "--before version=1.4"),
        (("--before", "yesterday", "--after", "version=2"), 2, "no KEY=VALUE"),
        (("--before", "..1h", "--before", "..2h", "--after", "1h.."), 2, "one range of time"),
        (("--before", "version=1", "--after", "version=3"), 1, "version=3: no label matches"),
        (("--before", "verison=1", "--after", "verison=2"), 1, "verison=1: no label matches"),
        (("--before", "version=1", "--after", "1h.."), 1, "1h..: no window passes"),
        (("--before", "version=1", "--after", "zone=a"), 1, "share windows"),
    ],
)
def test_sides_that_make_no_sense_are_refused(small, arguments, status, words):
    assert words in truestack("diff", small[0], *arguments, status=status).stderr


def test_one_profile_can_be_split_too(tmp_path):
    made = Sketch().run_for(800, "a").run_for(200, "b").run_for(200, "a").run_for(800, "b")
    document = diff(made.save(tmp_path / "run"), "--before", "..1s", "--after", "1s..")
    assert changed(document) == {"a": "faster", "b": "slower"}


def test_a_rollup_changes_no_figure(tmp_path):
    """Sides of this length are read from hourly and daily sums."""
    days = replace(SMALL, hosts=1, windows=40, every_s=1700, rate_hz=0.5)
    replace(days, version=lambda _, window: "12"[window >= 19]).write(tmp_path)
    sides = "--before", "version=1", "--after", "version=2"
    expected = diff(tmp_path, *sides)
    truestack("rollup", tmp_path)
    assert not list((tmp_path / "truestack-v1/windows").rglob("*.parquet"))
    assert diff(tmp_path, *sides) == expected
    assert (changed(expected), expected["spread"]["times"]) == ({"function_1": "slower"}, True)
