"""Profiles made by hand, with memory over time, collections and the readings of a heap."""

import numpy as np

from tests.support.profiles import APP, MS, js
from tests.support.waiting import ORDERS, REQUEST, TIMER, USERS, Timeline
from truestack.model.frames import OUTSIDE_HEAP, Owner
from truestack.model.memory import Collection, Gauge
from truestack.model.metrics import Metric

MIB = 1 << 20
STEP = 128 << 10
HANDLE = js("handle", 3, start=2)
PARSE = js("parse", 40, start=38, file="/app/node_modules/yaml/index.js", owner=Owner.DEPENDENCY)


class Heap(Timeline):
    """Sizes are in MiB. Only a collection moves the clock on."""

    def gauge(self, gauge, size, thread=0):
        self.row("memory", time_ns=self.now, thread=thread, gauge=gauge, bytes=size * MIB)
        return self

    def collect(self, kind, ms, count=1, exact=True, thread=0):
        span = round(ms * MS)
        columns = {"kind": kind, "count": count, "exact": exact, "longest_ns": span // count}
        self.row("collections", time_ns=self.now, span_ns=span, thread=thread, **columns)
        return self.spend(thread, running=ms)

    def bytes(self, metric, size, *frames, thread=0, **labels):
        stack = self.builder.stack(js(f) if isinstance(f, str) else f for f in frames)
        columns = {"metric": metric, "labels": self.builder.labels(labels)}
        count = round(size * MIB / STEP)
        self.builder.add_sample(self.now, count * STEP, thread, stack, count=count, **columns)
        return self


def leaking_service(**run):
    """Ten seconds. At the end of each the heap is read, and in each:

    | Line                | Allocates | Keeps                                  |
    | `remember`, 11      | 2 MiB     | all, for USERS                         |
    | `attach`, 16        | 4 MiB     | all, outside the heap                  |
    | `cached`, 21        | 20 MiB    | all, until it has 60 MiB               |
    | `PARSE`, in `load`  | 100 MiB   | 1 MiB at a time, for ORDERS            |

    Each second also has 20 minor collections of 2 ms. The seventh has a major one of 80 ms, which
    is a stall.
    """
    made = Heap(sources={APP: "".join(f"line {n}\n" for n in range(1, 30))}, **run)
    remember, cached = js("remember", 11, start=10), js("cached", 21, start=20)
    attach, load = js("attach", 16, start=15), js("load", 26, start=25)
    made.gauge(Gauge.RESIDENT, 50)
    for second in range(1, 11):
        sites = [
            ((remember,), 2, 2 * second, {"route": USERS}),
            ((attach, OUTSIDE_HEAP), 4, 4 * second, {}),
            ((cached,), 20 * (second <= 3), min(20 * second, 60), {}),
            ((load, PARSE), 100, 1, {"route": ORDERS}),
        ]
        with made.request(USERS):
            made.compute(20, *REQUEST, HANDLE, remember)
        made.collect(Collection.MINOR, 40, count=20)
        if second == 7:
            with made.turn():
                made.compute(2, *TIMER, load).collect(Collection.MAJOR, 80)
        made.spend(idle=second * 1000 - made.now / MS)
        for frames, allocated, retained, labels in sites:
            if allocated:
                made.bytes(Metric.ALLOCATED, allocated, HANDLE, *frames, **labels)
            made.bytes(Metric.RETAINED, retained, HANDLE, *frames, **labels)
        live = sum(size for frames, _, size, _ in sites if OUTSIDE_HEAP not in frames)
        made.gauge(Gauge.RESIDENT, 70 + live + 4 * second)
        made.gauge(Gauge.HEAP_SIZE, live + 16).gauge(Gauge.HEAP_USED, live + 4)
    return made


def sampled_readings(chance, births, lifetimes, times):
    """What a sampler finds alive at `times`, and has seen made by then, in bytes.

    `births` are the moments at which each `STEP` / 8 bytes are made.
    """
    seen = chance.random(len(births)) < 1 / 8
    born, dead = births[seen], (births + lifetimes)[seen]
    made = (born[:, None] <= times).sum(axis=0) * float(STEP)
    return made - (dead[:, None] <= times).sum(axis=0) * float(STEP), made


def evenly(mib, start, end):
    return np.linspace(start, end, round(mib * MIB / STEP * 8))
