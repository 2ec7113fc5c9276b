"""Node programs give the same output, status and files under `record --allocations`."""

import json
from pathlib import Path

import pytest

from tests.agents.test_unharmed_node import OFFICIAL_NODE, hostile
from tests.support import machine
from tests.support.machine import NODE_MAJORS
from tests.support.unharmed import limited

ALLOCATING = Path(__file__).with_name("programs") / "allocating.js"
NEWEST = NODE_MAJORS[-1]

pytestmark = pytest.mark.exhaustive
oldest_and_newest = pytest.mark.parametrize("major", [NODE_MAJORS[0], NEWEST])


@pytest.mark.parametrize("major", NODE_MAJORS)
def test_every_way_for_a_worker_to_end(stage, major):
    stage.assert_unharmed_by_sampling(machine.node(major), ALLOCATING, "endsWorkers")


@oldest_and_newest
@pytest.mark.parametrize(
    ("scene", "flags", "says"),
    [
        ("samplesItsOwnHeap", [], "null true"),
        ("watchesCollections", [], "0 {}"),
        ("drawsRandomNumbers", ["--random-seed=7"], "survived"),
        ("shiftsArrays", ["--expose-gc", "--stress-compaction"], "survived"),
        ("overflowsItsStack", [], "RangeError"),
    ],
)
def test_programs_that_use_what_we_use(stage, major, scene, flags, says):
    stage.assert_unharmed_by_sampling(machine.node(major), *flags, ALLOCATING, scene, says=says)


@pytest.mark.parametrize("scene", ["keeps", "leavesItsSamplerOn", "takesSnapshot"])
def test_the_official_build(stage, scene):
    stage.assert_unharmed_by_sampling(OFFICIAL_NODE, ALLOCATING, scene)


def test_nodes_own_heap_profile_is_still_written(stage):
    stage.varying_files = ["own.heapprofile"]
    flags = ["--heap-prof", "--heap-prof-name=own.heapprofile"]
    stage.assert_unharmed_by_sampling(machine.node(NEWEST), *flags, ALLOCATING, "keeps")
    profile = json.loads((stage.work / "own.heapprofile").read_text())
    assert "keepForSampler" in json.dumps(profile["head"])


def test_no_collection_of_ours_is_printed(stage):
    flags = ["--trace-gc", "--min-semi-space-size=64"]
    stage.assert_unharmed_by_sampling(machine.node(), *flags, "-p", "'survived'")


def test_without_room_for_records(stage):
    command = limited("-f 1000", *hostile(NEWEST, "compiles"))
    stage.assert_unharmed_by_sampling(*command, is_sampled=False)
