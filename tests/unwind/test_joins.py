"""Stacks that are deeper than their copies, written out frame by frame."""

import struct

import numpy as np
import pytest

from tests.support import dumps
from tests.support.replays import MS, Taken, batch, ends, new_replay, stacks
from truestack.analysis.certainty import certainty
from truestack.model.events import (
    ANONYMOUS_MEMORY,
    END_OF_TIME,
    READ_BLOCK,
    Mapped,
    StackExtent,
    StackRead,
)
from truestack.model.profile import End
from truestack.pipeline.pipeline_reasons import JOINED

NAMES = ("entry", "red", "blue", "down", "other", "leaf")
CODE = {name: 0x10000 + 0x1000 * index for index, name in enumerate(NAMES)}
TOP = 0x7F00_0000
# A frame is a word of data and a return address.
FRAME_BYTES, FRAME_CFI, NO_CALLER = 16, bytes.fromhex("0e10"), bytes.fromhex("0710")
COPIED_FRAMES = 40
US = 1000


def path(caller, depth=200, through="down"):
    return ["entry", caller, *[through] * depth, "leaf"]


def memory(names, data):
    """From sp to the top. The leaf's frame comes first."""
    returns = [CODE[name] + 5 for name in reversed(names[:-1])]
    return b"".join(struct.pack("<QQ", data, address) for address in [*returns, 0])


def sample(time, names, data=0):
    registers = {"rip": CODE["leaf"] + 8, "rsp": TOP - FRAME_BYTES * len(names)}
    return Taken(time, registers, memory(names, data)[: FRAME_BYTES * COPIED_FRAMES])


def read(time, names, data=0):
    stack = memory(names, data)
    stack = stack.rjust(-len(stack) % READ_BLOCK + len(stack), b"\0")
    blocks = np.arange(0, len(stack), READ_BLOCK, dtype=np.uint32)
    return StackRead(time, 7, TOP - len(stack), blocks, stack)


@pytest.fixture
def replay(tmp_path):
    records = [dumps.header()]
    for index, (name, address) in enumerate(CODE.items()):
        body = dumps.Body(b"\x90" * 64, NO_CALLER if name == "entry" else FRAME_CFI)
        records.append(dumps.function(name, address, index, body, time=1))
    (tmp_path / "jit-7.dump").write_bytes(b"".join(records))
    made = new_replay(tmp_path)
    events = [
        Mapped(0, 7, 0x10000, 0x8000, 0, ANONYMOUS_MEMORY),
        Mapped(0, 7, 0x20000, 0x1000, 0, str(tmp_path / "jit-7.dump")),
    ]
    made.feed(batch(events, until=1))
    return made


def profile_of(replay, taken, reads=(), weight=MS, **fields):
    made = batch([], taken)._replace(stack_reads=reads, **fields)
    made.samples.rows["weight_ns"] = weight
    replay.feed(made)
    return replay.finish(0)


def names_of(stack):
    return [frame.function.name for frame in stack]


def cut(names):
    return ["(truncated)", *names[-COPIED_FRAMES - 1 :]]


def test_a_prompt_read_gives_the_outer_frames_and_they_are_marked(replay):
    profile = profile_of(replay, [sample(MS, path("red"))], [read(MS + 50 * US, path("red"))])
    (stack,) = stacks(profile)
    assert (names_of(stack), ends(profile)) == (path("red"), [End.ROOT])
    sure = sum(frame.unsure is None for frame in stack)
    assert COPIED_FRAMES * 3 / 4 <= sure <= COPIED_FRAMES
    assert [frame.unsure for frame in stack] == [JOINED] * (len(stack) - sure) + [None] * sure
    assert certainty(profile)[1:] == (1, 0, {}, {JOINED: 1})


def test_samples_of_nearly_one_depth_share_their_nodes(replay):
    paths = [path("red", depth) for depth in range(200, 232)]
    taken = [sample(MS * (1 + index), each) for index, each in enumerate(paths)]
    reads = [read(each.time + US, names) for each, names in zip(taken, paths, strict=True)]
    profile = profile_of(replay, taken, reads)
    assert [names_of(stack) for stack in stacks(profile)] == paths
    assert len(profile.stack_parent) < 240 + len(paths) * COPIED_FRAMES / 4


@pytest.mark.parametrize(
    "reads",
    [
        pytest.param([], id="none"),
        pytest.param([read(20 * MS, path("red"))], id="late"),
        pytest.param([read(MS + US, path("red"))._replace(tid=8)], id="of another thread"),
        pytest.param([read(MS + US, path("red", through="other"))], id="of other functions"),
        pytest.param([read(MS + US, path("red", depth=20))], id="too shallow"),
        pytest.param([read(MS + US, ["red", *path("red")[1:]])], id="without a root"),
    ],
)
def test_a_stack_stays_cut_without_a_read_that_fits(replay, reads):
    profile = profile_of(replay, [sample(MS, path("red"))], reads)
    assert [names_of(stack) for stack in stacks(profile)] == [cut(path("red"))]
    assert ends(profile) == [End.STACK_COPY_ENDED]


def in_turns(replay, turn_us, delay_us, data=lambda turn: 0):
    """Two callers leave the same frames. Gives the shares of whole stacks and of wrong ones."""
    random = np.random.default_rng(1)
    switches = np.cumsum(random.exponential(turn_us * US, 4000 * MS // (turn_us * US)))
    times = range(MS, 1500 * MS, MS)

    def state(time):
        turn = int(switches.searchsorted(time))
        return path(("red", "blue")[turn % 2], depth=60), data(turn)

    reads = [read(time + delay_us * US, *state(time + delay_us * US)) for time in times]
    profile = profile_of(replay, [sample(time, *state(time)) for time in times], reads)
    found = [names_of(stack) for stack in stacks(profile)]
    whole = [
        names == state(t)[0] for t, names in zip(times, found, strict=True) if names[0] == "entry"
    ]
    return len(whole) / len(times), whole.count(False) / len(times)


@pytest.mark.parametrize(
    ("turn_us", "delay_us", "least_whole"),
    [(50_000, 60, 0.99), (10_000, 60, 0.95), (2000, 60, 0), (5000, 500, 0.5), (300, 100, 0)],
)
def test_callers_that_take_turns_are_seldom_mixed_up(replay, turn_us, delay_us, least_whole):
    whole, wrong = in_turns(replay, turn_us, delay_us)
    assert whole >= least_whole
    assert wrong <= 0.005


def test_the_data_in_the_frames_tells_callers_apart(replay):
    whole, wrong = in_turns(replay, 5000, 500, data=lambda turn: turn)
    assert whole > 0.9
    assert wrong <= 0.01


def deepening(first, last, apart):
    """Three cut samples between two whole ones. The middle one overlaps neither of those."""
    paths = [path(first, 30), path("red", 45), path("red", 62), path("red", 45), path(last, 30)]
    # Whole samples are kept only once a thread has been cut.
    paths.insert(0, path("red", through="other"))
    taken = [sample(MS + apart * index, each) for index, each in enumerate(paths)]
    return [cut(paths[0]), *paths[1:]], taken


def test_neighbours_that_agree_lend_their_outer_frames(replay):
    paths, taken = deepening("red", "red", MS)
    assert [names_of(stack) for stack in stacks(profile_of(replay, taken))] == paths


@pytest.mark.parametrize(("last", "apart"), [("blue", MS), ("red", 50 * MS)])
def test_neighbours_that_disagree_or_are_far_apart_do_not(replay, last, apart):
    _, taken = deepening("red", last, apart)
    assert ends(profile_of(replay, taken, weight=apart))[1:] == [
        End.ROOT,
        *[End.STACK_COPY_ENDED] * 3,
        End.ROOT,
    ]


def test_a_sample_that_waits_for_a_neighbour_is_in_the_window_that_is_cut(replay):
    paths, taken = deepening("red", "red", MS)
    replay.feed(batch([], taken[:3], until=3 * MS + 1))
    first = replay.cut(0)
    replay.feed(batch([], taken[3:], until=END_OF_TIME))
    assert [names_of(stack) for stack in stacks(first)] == [*paths[:2], cut(paths[2])]
    assert len(replay.finish(0).samples) == 3


def test_the_sampler_learns_where_the_stack_ends(replay):
    learned = {}
    taken, reads = [sample(MS, path("red"))], [read(MS + US, path("red"))]
    profile_of(replay, taken, reads, learn_extents=learned.update)
    assert learned == {7: StackExtent(TOP - FRAME_BYTES, was_cut=True)}
