"""The reader of the promise hook's records, on made-up ones."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

from truestack.model.builder import ProfileBuilder
from truestack.model.events import END_OF_TIME, RAW_SAMPLE
from truestack.model.frames import Frame, Function, Owner
from truestack.model.frames import Kind as FrameKind
from truestack.model.metrics import Metric
from truestack.model.profile import Process, Run, Thread
from truestack.pipeline.hooks.async_callers import AsyncCallers
from truestack.pipeline.hooks.await_chains import Chains
from truestack.pipeline.hooks.isolate import Isolate, Reading, Window
from truestack.pipeline.hooks.ring import RECORD, Kind, Records
from truestack.pipeline.naming import marker_location
from truestack.pipeline.timeline import Timeline

TID, MS, WHOLE = 7, 1_000_000, 1
NOT_SEEN = ["(async callers not seen)"]
JOB = Frame(Function("PromiseFulfillReactionJob", FrameKind.BUILTIN, Owner.RUNTIME))


def own(name):
    return Frame(Function(name, FrameKind.JS, Owner.OWN))


class Replayed:
    """Names the await in the bytecode at address N as `atN`."""

    def __init__(self):
        space = SimpleNamespace(locate_interpreted=lambda at: marker_location(own(f"at{at[0][0]}")))
        record = SimpleNamespace(process=Process(TID, "node", None))
        self.process = SimpleNamespace(timeline=Timeline(), space=space, record=record)
        self.chains = Chains(self.process)
        self.callers = AsyncCallers(Isolate(self.process, TID), self.chains)

    def read(self, records, sample_times, until, running=None):
        samples = np.zeros(len(sample_times), RAW_SAMPLE)
        samples["time"], samples["tid"] = sample_times, TID
        reading = Reading(Records(np.array(records, RECORD), running), samples, until)
        self.chains.take(reading.records)
        self.callers.take(reading)
        self.process.timeline.advance(until, None)

    def callers_at(self, times, blocked_for=0):
        builder = ProfileBuilder(Run(sampler="perf"))
        thread = builder.add_thread(
            Thread(builder.add_process(self.process.record.process), TID, None)
        )
        stack = builder.stack([own("loop"), JOB, own("work")])
        metric = Metric.BLOCKED if blocked_for else Metric.CPU
        for time in times:
            builder.add_sample(time, blocked_for or MS, thread, stack, metric=metric)
        self.callers.amend(Window(builder, END_OF_TIME))
        profile = builder.build(0).showing(metric)
        stacks = [profile.stack(int(node)) for node in profile.samples["stack"]]
        assert all([x[0], *x[-2:]] == [own("loop"), JOB, own("work")] for x in stacks)
        return [[frame.function.name for frame in frames[1:-2]] for frames in stacks]


def link(chain):
    return Kind.LINK, 0, chain, WHOLE, 0, chain, 1


def job(chain, start, length):
    return Kind.JOB, 0, chain, 0, 0, length, start


def under(chain):
    return ["(nothing awaits it)", f"at{chain}"]


def test_a_sample_between_known_jobs_gets_the_chain_of_neither():
    replayed, times = Replayed(), [500, 1500, 2500, 3500, 4500]
    replayed.read([link(10), link(11), job(10, 1000, 1000), job(11, 3000, 1000)], times, MS)
    assert replayed.callers_at(times) == [NOT_SEEN, under(10), NOT_SEEN, under(11), NOT_SEEN]


def test_a_job_and_its_sample_may_come_in_different_batches():
    replayed = Replayed()
    replayed.read([link(10), link(11), job(10, 9 * MS, 1000)], [], until=8 * MS)
    replayed.read([], [9 * MS + 5, 10 * MS - 5], until=10 * MS, running=(10 * MS - 500, 11))
    replayed.read([job(11, 10 * MS - 500, 1000)], [], until=20 * MS)
    assert replayed.callers_at([9 * MS + 5, 10 * MS - 5, 11 * MS]) == [
        under(10),
        under(11),
        NOT_SEEN,
    ]


def test_a_blocked_sample_must_lie_in_one_job():
    replayed = Replayed()
    replayed.read([link(10), link(11), job(10, 0, 30 * MS), job(11, 30 * MS, 30 * MS)], [], 99 * MS)
    found = replayed.callers_at([5 * MS, 20 * MS, 35 * MS], blocked_for=20 * MS)
    assert found == [under(10), NOT_SEEN, under(11)]


def test_jobs_without_a_sample_are_not_kept():
    replayed, jobs = Replayed(), np.array([job(10, 0, 900)] * 50_000, RECORD)
    tracemalloc.start()
    for batch in range(100):
        jobs["time"] = batch * 50 * MS + 1000 * np.arange(len(jobs))
        replayed.read(jobs, jobs["time"][::1000] + 5, until=(batch + 1) * 50 * MS)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < jobs.nbytes


@pytest.mark.parametrize("seed", range(20))
def test_any_records_leave_the_sampled_frames_in_place(seed):
    random, replayed = np.random.default_rng(seed), Replayed()
    records = np.frombuffer(random.bytes(300 * RECORD.itemsize), RECORD).copy()
    records["kind"] = random.integers(Kind.LINK, Kind.WAIT, len(records))
    for field, limit in (("a", 30), ("b", 30), ("wide", MS), ("time", 99 * MS)):
        records[field][::2] %= limit
    times = np.sort(random.integers(0, 99 * MS, 50)).tolist()
    replayed.read(records, times, END_OF_TIME)
    assert all(names[0].startswith("(") for names in replayed.callers_at(times))
