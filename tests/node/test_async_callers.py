"""Async callers, judged by the async frames that V8 gives in Error.stack."""

import json

import pytest

from tests.support import machine
from tests.support.awaits import BUILDS, PROGRAMS, chain_in, record_async, rows_of
from tests.support.recording import ENOUGH, assert_share, line_of, total

RECORDS = False
WHOLE, NOT_SEEN = "(nothing awaits it)", "(async callers not seen)"
ENDS = {
    "sharedLeaf": "(several wait for it)",
    "loserLeaf": "(no longer awaited)",
    "handedOnLeaf": "(its result goes to a callback)",
    "deepLeaf": "(async chain too long)",
}
DEEPEST = 128
SCENES = 15


def judged(recording):
    """For each sample in `spin`, its stack and whether it has its chain. None may have another."""
    answers = [json.loads(line) for line in recording.result.stdout.splitlines()]
    truth = {each["name"]: each["callers"][-DEEPEST:] for each in answers}
    assert len(truth) == SCENES
    for stack in recording.stacks:
        leaves = [name for name in stack.names if name in truth]
        if leaves and "spin" in stack.names and stack.end == "root":
            found = chain_in(stack.frames)
            assert found in ((ENDS.get(leaves[0], WHOLE), truth[leaves[0]]), (NOT_SEEN, [])), leaves
            yield leaves[0], stack, found[0] != NOT_SEEN


def assert_true_chains(recording, scenes=SCENES):
    verdicts = list(judged(recording))
    assert len({leaf for leaf, _, is_whole in verdicts if is_whole}) >= scenes
    whole = total(stack for _, stack, is_whole in verdicts if is_whole)
    assert whole >= max(0.97 * total(recording.through("spin")), ENOUGH)


@pytest.mark.parametrize("build", BUILDS)
def test_chains_are_those_of_error_stack(tmp_path, build):
    machine.require_sampler("perf")
    assert_true_chains(record_async(tmp_path, build, "chains.js"))


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("build", "command", "flags"),
    [
        (20, ["chains.js", "worker"], []),
        (26, ["chains.js", "worker"], []),
        (24, ["others.js", "child"], []),
        (22, ["chains.js"], ["--always-sparkplug"]),
        (24, ["chains.js"], ["--stress-compaction"]),
    ],
)
def test_chains_in_other_settings(tmp_path, build, command, flags):
    machine.require_sampler("perf")
    assert_true_chains(record_async(tmp_path, build, *command, flags=flags))


@pytest.mark.exhaustive
def test_chains_with_the_ptrace_sampler(tmp_path):
    machine.require_sampler("ptrace")
    recording = record_async(tmp_path, None, "chains.js", options=["--sampler", "ptrace"])
    assert_true_chains(recording, scenes=5)


@pytest.mark.exhaustive
@pytest.mark.parametrize("sampler", ["perf", "ptrace"])
def test_a_blocked_sample_has_its_callers(tmp_path, sampler):
    machine.require_sampler(sampler)
    recording = record_async(tmp_path, None, "others.js", "blocked", options=["--sampler", sampler])
    waited = {}
    for row in rows_of(recording, "blocked"):
        if "blocks" in [frame["name"] for frame in row["frames"]]:
            end, awaiting = chain_in(row["frames"])
            key = end, *(name for name, _, _ in awaiting)
            waited[key] = waited.get(key, 0) + row["weight_ms"]
    assert waited.keys() == {(WHOLE, "blocked", "left"), (WHOLE, "blocked", "right")}
    assert min(waited.values()) >= 0.9 * 2 * 150


@pytest.mark.exhaustive
def test_a_job_that_never_ends_has_its_callers(tmp_path):
    machine.require_sampler("perf")
    recording = record_async(tmp_path, None, "others.js", "killed", status=None)
    line = line_of(PROGRAMS / "others.js", "await neverEnds()")
    expected = WHOLE, [["killed", line, 5]]
    assert_share(recording.through("spin"), lambda each: chain_in(each.frames) == expected, 0.97)


@pytest.mark.exhaustive
def test_more_chains_than_the_hook_keeps(tmp_path):
    machine.require_sampler("perf")
    stacks = record_async(tmp_path, None, "others.js", "manyChains").through("spin")

    def fits_its_leaf(stack):
        names = [name for name, _, _ in chain_in(stack.frames)[1]]
        return len(names) == 14 and ("even", "odd")[names.count("one") % 2] in stack.names

    assert_share(stacks, fits_its_leaf, 0.97)
    assert all(fits_its_leaf(each) for each in stacks if chain_in(each.frames)[0] == WHOLE)


@pytest.mark.exhaustive
def test_an_unknown_v8_is_left_alone_and_the_profile_says_so(tmp_path):
    recording = record_async(tmp_path, 25, "top_level.mjs")
    assert recording.warnings("no async callers")
    assert not any(frame["async"] for stack in recording.stacks for frame in stack.frames)
