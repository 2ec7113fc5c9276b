"""A profile with every metric, and what each function must have of it."""

from tests.support.profiles import APP, MS, Sketch, js
from truestack.model.metrics import Metric

KIB = 1024
STARTED = 1_700_000_000.0
USERS, FILES = "GET /users/:id", "GET /files/*"
_MAIN = js("main", 2)


def add(made, metric, value, *frames, times=1, thread=0, **labels):
    columns = {"metric": metric, "labels": made.builder.labels(labels), "thread": thread}
    return made.run_for(times, *frames, weight_ns=value, **columns)


def read_heap(made, sizes, thread=0):
    """One reading, from bytes by the function that `main` called."""
    made.now += MS
    for name, size in (sizes or {"nothing": 0}).items():
        stack = made.builder.stack([_MAIN, js(name, 7, start=6)])
        made.builder.add_sample(
            made.now, size, thread, stack, count=int(size > 0), metric=Metric.RETAINED
        )
    return made


def every_metric():
    """Its heap is read at 56 ms and again at 57 ms."""
    made = Sketch({APP: "".join(f"line {n}\n" for n in range(1, 9))}, started=STARTED)
    add(made, Metric.CPU, MS, _MAIN, "render", times=30, route=USERS, version="1")
    add(made, Metric.CPU, MS, _MAIN, "zip", times=10, route=FILES, version="1")
    add(made, Metric.CPU, MS, _MAIN, times=5)
    made.deopt("render")
    add(made, Metric.BLOCKED, 300 * MS, _MAIN, "execSync", route=FILES)
    add(made, Metric.BLOCKED, 20 * MS, _MAIN, js("read", 7, start=6), times=2)
    add(made, Metric.AWAITED, 45 * MS, _MAIN, js("query", 7, start=6), times=3, route=USERS)
    add(made, Metric.ALLOCATED, 200 * KIB, _MAIN, js("parse", 7, start=6), times=3, route=USERS)
    add(made, Metric.ALLOCATED, 100 * KIB, _MAIN, "zip", route=FILES)
    read_heap(made, {"cache": 100 * KIB, "buffer": 50 * KIB})
    return read_heap(made, {"cache": 300 * KIB, "log": 10 * KIB})


# By metric and function, the self value: in milliseconds, or in KiB.
SELF = {
    "cpu": {"render": 30, "zip": 10, "main": 5},
    "blocked": {"execSync": 300, "read": 40, "main": 0},
    "awaited": {"query": 135, "main": 0},
    "allocated": {"parse": 600, "zip": 100, "main": 0},
    "retained": {"cache": 300, "log": 10, "main": 0},
}
MEMORY = ("allocated", "retained")
