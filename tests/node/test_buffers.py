"""The contents of Buffers under --allocations, against the sizes that Node itself gives."""

import json
import sys
from collections import Counter

import pytest

from tests.support.awaits import BUILDS, node_of, rows_of
from tests.support.recording import NODE_PROGRAMS, line_of, record, run_plainly

PROGRAM = NODE_PROGRAMS / "buffers.js"
OUTSIDE = "(outside the heap)"


def run(folder, build, scene, *flags, options=(), **more):
    """The recording, and the bytes by the program's own account."""
    command = node_of(build), "--expose-gc", *flags, PROGRAM, scene
    recording = record(folder, *command, options=["--allocations", "--precise", *options], **more)
    return recording, json.loads(recording.result.stdout)


def buffers(recording, metric):
    return [row for row in rows_of(recording, metric) if row["frames"][-1]["name"] == OUTSIDE]


def site_of(row):
    """The program's innermost frame."""
    own = [frame for frame in row["frames"] if frame["file"] == str(PROGRAM)]
    return own[-1] if own else {"name": None, "line": None}


def by_site(rows):
    sizes = Counter()
    for row in rows:
        sizes[site_of(row)["name"]] += row["bytes"]
    return sizes


@pytest.mark.parametrize("build", BUILDS)
def test_a_leak_among_garbage_ranks_first(tmp_path, build):
    recording, sizes = run(tmp_path, build, "leak")
    allocated = by_site(buffers(recording, "allocated"))
    assert allocated["discard"] == pytest.approx(sizes["discard"], rel=0.05)
    (first, size), *others = by_site(rows_of(recording, "retained")).most_common()
    assert (first, size) == ("remember", pytest.approx(sizes["remember"], rel=0.1))
    assert sum(size for _, size in others) < size / 10


@pytest.mark.exhaustive
@pytest.mark.parametrize("build", [20, 24, "official"])
def test_each_way_to_make_one_has_its_bytes_and_its_line(tmp_path, build):
    # Before Node 26, these two tiers have no lines.
    recording, sizes = run(tmp_path, build, "ways", "--no-sparkplug", "--no-maglev")
    rows = buffers(recording, "retained")
    retained = by_site(rows)
    assert retained.total() == pytest.approx(sum(sizes.values()), rel=0.05)
    assert {name: retained[name] for name in sizes} == pytest.approx(sizes, rel=0.1)
    for row in rows:
        if (site := site_of(row))["name"] in sizes and not site["unsure"]:
            assert site["line"] == line_of(PROGRAM, f"// {site['name']}'s line")
            assert row["end"] == "root"
            assert "times" in [frame["name"] for frame in row["frames"]]


@pytest.mark.exhaustive
@pytest.mark.parametrize("sampler", ["perf", "ptrace"])
def test_a_loop_cannot_fall_into_step_with_the_samples(tmp_path, sampler):
    recording, sizes = run(tmp_path, 22, "turns", options=["--sampler", sampler])
    allocated, total = by_site(buffers(recording, "allocated")), sum(sizes.values())
    assert allocated.total() == pytest.approx(total, rel=0.05)
    assert allocated["quarter"] / allocated.total() == pytest.approx(0.25, abs=0.03)


@pytest.mark.exhaustive
def test_a_burst_from_a_deep_stack_is_whole(tmp_path):
    recording, sizes = run(tmp_path, 22, "deep")
    assert by_site(buffers(recording, "allocated"))["discard"] == sizes["discard"]


@pytest.mark.exhaustive
def test_a_recorder_that_may_hold_nothing_does_not_wait_for_samples_beyond_its_batch(tmp_path):
    start = "import truestack.pipeline.replay as r; r.MOST_HELD_BYTES=0; import truestack.__main__"
    command = ["record", "--allocations", "--", node_of(22), "--expose-gc", PROGRAM, "leak"]
    result = run_plainly(sys.executable, "-c", start, *command, cwd=tmp_path, timeout=120)
    assert result.returncode == 0
    assert "--metric allocated" in result.stderr


@pytest.mark.exhaustive
def test_what_the_sweepers_freed_is_known_after_a_kill(tmp_path):
    recording, sizes = run(tmp_path, 24, "killed", status=-9)
    assert by_site(buffers(recording, "allocated"))["lend"] == 100 << 20
    retained = by_site(buffers(recording, "retained"))
    assert retained["remember"] == pytest.approx(sizes["remember"], rel=0.1)
    assert retained["lend"] == retained["discard"] == 0


@pytest.mark.exhaustive
@pytest.mark.parametrize("build", [20, 26])
def test_what_node_reads_from_a_pipe(tmp_path, build):
    recording, sizes = run(tmp_path, build, "pipe")
    retained = by_site(buffers(recording, "retained"))
    assert retained.total() == pytest.approx(sizes["all"], rel=0.1)


@pytest.mark.exhaustive
@pytest.mark.parametrize("build", [22, "official"])
def test_a_transferred_buffer_stays_with_its_maker_until_it_is_freed(tmp_path, build):
    recording, sizes = run(tmp_path, build, "transfer")
    for metric, size in ("allocated", sizes["made"]), ("retained", sizes["kept"]):
        rows = [row for row in buffers(recording, metric) if site_of(row)["name"] == "lend"]
        assert sum(row["bytes"] for row in rows) == size
        assert all(row["tid"] != row["pid"] for row in rows)


@pytest.mark.exhaustive
def test_another_allocator_is_left_alone_and_the_profile_says_so(tmp_path):
    recording, _ = run(tmp_path, 22, "turns", "--debug-arraybuffer-allocations")
    assert recording.warnings("contents of Buffers")
    assert not buffers(recording, "allocated")


@pytest.mark.exhaustive
@pytest.mark.parametrize("build", [20, 24])
def test_a_collection_after_the_script_has_ended_spares_its_variables(tmp_path, build):
    program = NODE_PROGRAMS / "buffers_at_top.js"
    recording = record(tmp_path, node_of(build), program, options=["--allocations"])
    rows = buffers(recording, "retained")
    kept = [row for row in rows if "remember" in [frame["name"] for frame in row["frames"]]]
    assert sum(row["bytes"] for row in kept) == 20 << 20
