"""The drain's reads of live stacks, given made-up samples that point into our own memory."""

import ctypes
import fcntl
import mmap
import os
import struct
import threading

import numpy as np
import pytest

from tests.support.capturing import eventually
from truestack.capture.ring_drain import RingDrain
from truestack.model.events import DEEPEST_STACK, READ_BLOCK, StackExtent

COPY = 32 << 10
CONTROL_PAGE, RING = 4096, 1 << 27
STACK = 256 << 10
TID = os.getpid()


class Thread:
    """Its stack runs on into 4 MiB of other memory."""

    def __init__(self, stop_fd=-1, event_fds=()):
        self.memory = mmap.mmap(-1, STACK + 2 * DEEPEST_STACK)
        self.memory[:STACK] = np.random.default_rng(1).bytes(STACK)
        self.sp = ctypes.addressof(ctypes.c_char.from_buffer(self.memory))
        self.ring = np.zeros(CONTROL_PAGE + RING, np.uint8)
        self.control = self.ring[1024:1056].view(np.uint64)
        self.control[2:] = CONTROL_PAGE, RING
        self.drain = RingDrain([(-1, self.ring)], stop_fd, 2, 1, RING)
        self.drain.read_deep_stacks(event_fds, 0)

    def reads_after_sample(self, filled=COPY, tid=TID):
        layout = struct.Struct(f"<IHHQiiQQQQQQQ{COPY}sQ")
        fields = 0, tid, tid, 5, 7, 1, 0, 2, self.sp, COPY, self.memory[:filled], filled
        record = np.frombuffer(layout.pack(9, 2, layout.size, *fields), np.uint8)
        self.ring[CONTROL_PAGE + int(self.control[0]) :][: len(record)] = record
        self.control[0] += len(record)
        self.drain.take()
        return self.drain.stack_reads

    def learn(self, height, was_cut):
        self.drain.learn_extents({TID: StackExtent(height and self.sp + height, was_cut)})

    def put_control_block(self, height):
        struct.pack_into("<QQQ", self.memory, height, self.sp + height, 1, self.sp + height)

    def end_of(self, read):
        return read.start + READ_BLOCK * len(read.blocks) - self.sp


@pytest.fixture
def thread():
    return Thread()


def test_a_full_copy_is_followed_by_a_read_that_overlaps_it(thread):
    thread.learn(STACK - 512, was_cut=True)
    (read,) = thread.reads_after_sample()
    assert 0 < read.start - thread.sp <= COPY // 2
    found = b"".join(read.data[at : at + READ_BLOCK] for at in read.blocks.tolist())
    assert found == thread.memory[read.start - thread.sp : STACK]


def test_a_copy_with_room_to_spare_is_not(thread):
    assert not thread.reads_after_sample(filled=COPY - 8)


def test_unless_it_stops_short_of_the_known_top(thread):
    thread.learn(STACK - 512, was_cut=True)
    assert thread.reads_after_sample(filled=4096)


def test_a_read_ends_at_the_threads_control_block(thread):
    thread.put_control_block(STACK - 64)
    (read,) = thread.reads_after_sample()
    assert thread.end_of(read) == STACK


def test_a_copy_that_runs_on_past_the_control_block_needs_no_read(thread):
    thread.put_control_block(4096)
    assert not thread.reads_after_sample()


@pytest.mark.parametrize("height", [0, 4096])
def test_nor_do_copies_in_which_no_walk_was_cut(thread, height):
    (read,) = thread.reads_after_sample()
    assert READ_BLOCK * len(read.blocks) == DEEPEST_STACK
    thread.learn(height, was_cut=False)
    assert not thread.reads_after_sample()


def test_a_stack_beyond_the_limit_is_not_read(thread):
    thread.learn(STACK + DEEPEST_STACK, was_cut=True)
    assert not thread.reads_after_sample()


def test_events_signal_each_sample_only_while_stacks_are_read():
    stop, (event, other_end) = os.eventfd(0), os.pipe()
    thread = Thread(stop, [event])
    draining = threading.Thread(target=thread.drain.run, args=(0, 0))
    draining.start()

    def is_signalling():
        return bool(fcntl.fcntl(event, fcntl.F_GETFL) & os.O_ASYNC)

    def signals_after_a_deep_sample():
        thread.reads_after_sample()
        return is_signalling()

    try:
        thread.reads_after_sample(filled=64)
        assert not is_signalling()
        eventually(signals_after_a_deep_sample)
    finally:
        os.eventfd_write(stop, 1)
        draining.join()
    assert not is_signalling()
    for fd in (stop, event, other_end):
        os.close(fd)


def test_a_thread_that_has_gone_is_no_refusal(thread):
    assert not thread.reads_after_sample(tid=2**31 - 1)
    assert not thread.drain.refused_pid
