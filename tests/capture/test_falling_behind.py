"""Both samplers' buffers, given known samples while nobody reads them."""

import os
import random
import struct
from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest

from truestack.capture.ring_drain import RingDrain
from truestack.capture.tracer import outbox
from truestack.formats.perf_records import EventAttr, RecordDecoder, SampleField

LIMIT = 1 << 20
PERIOD = 1000
STACK_SPACE = 512


class Sample(NamedTuple):
    tid: int
    pc: int
    stack: bytes
    weight: int = PERIOD


class PerfBuffer:
    FIELDS = ("IP", "TID", "TIME", "ID", "PERIOD", "CALLCHAIN", "REGS_USER", "STACK_USER")
    CONTROL_PAGE, RING = 4096, 1 << 25

    def __init__(self):
        self.memory = np.zeros(self.CONTROL_PAGE + self.RING, np.uint8)
        self.control = self.memory[1024:1056].view(np.uint64)
        self.control[2:] = self.CONTROL_PAGE, self.RING
        self.drain = RingDrain([(-1, self.memory)], -1, 2, 0, LIMIT)
        fields = sum(SampleField[name] for name in self.FIELDS)
        self.decoder = RecordDecoder([(EventAttr(sample_type=fields), ())])

    def pass_on(self, samples):
        """The samples that come out, and how many were lost."""
        layout = struct.Struct(f"<IHHQiiQQQQQQ{STACK_SPACE}sQ")
        records = b"".join(
            layout.pack(
                9, 2, layout.size, pc, 1, tid, 5, 7, weight, 0, 0, STACK_SPACE, stack, len(stack)
            )
            for tid, pc, stack, weight in samples
        )
        start = self.CONTROL_PAGE + int(self.control[0])
        self.memory[start : start + len(records)] = np.frombuffer(records, np.uint8)
        self.control[0] += len(records)
        data, lost = self.drain.take()
        rows = self.decoder.decode(data).samples.rows
        assert not self.decoder.damaged
        columns = rows[["tid", "ip", "stack_offset", "stack_size", "weight_ns"]].tolist()
        return [Sample(t, pc, bytes(data[at:][:size]), w) for t, pc, at, size, w in columns], lost


class PtraceBuffer:
    def __init__(self, reading, writing):
        self.reading, self.outbox = reading, outbox.Outbox(writing)

    def pass_on(self, samples):
        for tid, pc, stack, weight in samples:
            self.outbox.add(outbox.Sample(5, weight, 1, tid, pc, b"", stack))
        while not self.outbox.post(0, 0):
            os.sched_yield()
        report = outbox.receive(self.reading)
        return [Sample(s.tid, s.pc, s.stack, s.weight_ns) for s in report.samples], report.lost


@pytest.fixture(params=["perf", "ptrace"])
def buffer(request, monkeypatch):
    if request.param == "perf":
        yield PerfBuffer()
        return
    monkeypatch.setattr(outbox, "_LIMIT_BYTES", LIMIT)
    monkeypatch.setattr(outbox, "random", random.Random(1))
    pipe = os.pipe()
    yield PtraceBuffer(*pipe)
    for end in pipe:
        os.close(end)


def stack_of(pc):
    return bytes([pc]) * (64, 505)[pc % 2]


def taking_turns(count):
    """Threads of very unequal business, each alternating between a shallow and a deep stack."""
    seen = Counter()
    for tid in random.Random(2).choices(range(1, 33), [n * n for n in range(1, 33)], k=count):
        seen[tid] += 1
        pc = 2 * tid + seen[tid] % 2
        yield Sample(tid, pc, stack_of(pc))


def weights(samples, key):
    sums = Counter()
    for sample in samples:
        sums[key(sample)] += sample.weight
    return sums


def test_each_thread_keeps_its_weight_and_each_stack_its_share(buffer):
    given = list(taking_turns(30_000))
    kept, lost = buffer.pass_on(given)
    assert not lost
    assert len(kept) < len(given) / 5
    assert weights(kept, lambda s: s.tid) == weights(given, lambda s: s.tid)
    assert all(each.pc // 2 == each.tid and each.stack == stack_of(each.pc) for each in kept)
    # Keeping every nth sample, or whichever fits, would favour one of the two stacks.
    merged = Counter(each.pc % 2 for each in kept if each.weight > PERIOD)
    assert merged[0] / merged.total() == pytest.approx(0.5, abs=0.08)


def test_the_rate_comes_back_once_the_reader_has_caught_up(buffer):
    buffer.pass_on(taking_turns(10_000))
    given = list(taking_turns(500))
    assert buffer.pass_on(given) == (given, 0)


def test_with_no_room_for_one_sample_of_each_thread_the_rest_count_as_lost(buffer):
    kept, lost = buffer.pass_on([Sample(tid, 1, stack_of(1)) for tid in range(1, 5001)])
    assert lost > 0
    assert len(kept) + lost == 5000
