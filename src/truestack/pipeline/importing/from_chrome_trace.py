"""Imports the JavaScript samples of a Chrome trace."""

from functools import cache

import numpy as np

from truestack.errors import FormatError
from truestack.formats import chrome_trace
from truestack.formats.input import Input
from truestack.model.builder import ProfileBuilder
from truestack.model.profile import Process, Profile, Run, Thread
from truestack.pipeline.importing import import_reasons as reasons
from truestack.pipeline.importing.v8_samples import samples_of

_NO_SAMPLES = (
    "it is a Chrome trace without JavaScript samples; they take DevTools' Performance panel, or the"
    " category disabled-by-default-v8.cpu_profiler, and in Node also the inspector or --cpu-prof"
)


def import_chrome_trace(source: Input) -> Profile:
    trace = chrome_trace.parse(source.pieces())
    profiles = [each for each in trace.profiles if each.profile.samples]
    if not profiles:
        raise FormatError(
            "it is cut short or damaged before any sample" if trace.is_cut else _NO_SAMPLES
        )
    builder = ProfileBuilder(Run("chrome-trace", notes=[reasons.TRACE_LIMITS]))
    if trace.is_cut:
        builder.warn(reasons.CUT_SHORT(file=source.name))
    if trace.headless:
        builder.warn(reasons.TRACE_START_LOST(file=source.name))
    sampled = {(each.pid, each.tid) for each in profiles}
    for pid, tid in dict.fromkeys((each.pid, each.tid) for each in trace.profiles):
        if (pid, tid) not in sampled and not trace.is_cut:
            builder.warn(reasons.TRACE_SAMPLES_MISSING(file=source.name, pid=pid, tid=tid))
    process = cache(lambda pid: builder.add_process(Process(pid, trace.process_names.get(pid))))
    thread = cache(
        lambda pid, tid: builder.add_thread(
            Thread(process(pid), tid, trace.thread_names.get((pid, tid)))
        )
    )
    origin_us = min(each.start_us for each in profiles)
    # By thread, the time of its last sample so far.
    covered_until: dict[int, int] = {}
    for each in sorted(profiles, key=lambda each: each.start_us):
        samples = samples_of(
            builder, each.profile, source.name, each.start_us - origin_us, each.lines, each.columns
        )
        samples["thread"] = index = thread(each.pid, each.tid)
        # Tracing and the inspector can sample one thread at once, and its time must count once.
        if each.tid is not None and index in covered_until:
            is_new = samples["time_ns"] > covered_until[index]
            if not is_new.all():
                builder.note(reasons.TRACE_SAMPLED_TWICE)
            samples = samples[is_new]
        if len(samples):
            covered_until[index] = int(samples["time_ns"][-1])
        builder.add_samples(samples)
    samples = builder.all_samples()
    if weight_ns := samples["weight_ns"].sum(dtype=np.float64):
        builder.run.rate_hz = round(len(samples) * 1e9 / weight_ns) or None
        ends = samples["time_ns"] + samples["weight_ns"]
        builder.run.wall_ns = int(ends.max() - samples["time_ns"].min())
    return builder.build()
