"""Profiles made by hand, with threads' states, waits, stalls and requests."""

from contextlib import contextmanager

import numpy as np

from tests.support.profiles import MS, NODE, Sketch, js, native
from truestack.model.frames import SHORT_WAITS, Owner, marker
from truestack.model.metrics import FOR_WORK, Metric
from truestack.model.tables import TABLES
from truestack.model.wall_time import SHORTEST_STALL_NS, STATES

USERS, ORDERS, REPORT = "GET /users/:id", "GET /orders", "GET /report"


def of_node(name, file):
    return js(name, file=f"node:{file}", owner=Owner.RUNTIME)


_LOOP = native("uv_run", NODE)
START_UP = (native("node::LoadEnvironment", NODE),)
TIMER = (_LOOP, native("uv__run_timers", NODE), of_node("listOnTimeout", "internal/timers"))
IO = (_LOOP, native("uv__io_poll", NODE))
REQUEST = (*IO, of_node("parserOnIncoming", "_http_server"))
EXEC_SYNC = (of_node("execSync", "child_process"), native("epoll_pwait"))
CHAIN_END = marker("(nothing awaits this)")


def awaiting(name, line, start=1, **state):
    return js(name, line, start=start, awaits=True, **state)


class Timeline(Sketch):
    """Lengths are in milliseconds. Each step moves the clock on, and notes the thread's state."""

    def __init__(self, **run):
        super().__init__(**{"loops_watched": True, **run})
        self._columns, self._requests = {}, 0

    def row(self, table, **columns):
        row = np.zeros(1, TABLES[table])
        for name, value in columns.items():
            row[name] = value
        self.builder.tables[table].append(row)

    def spend(self, thread=0, **states):
        """One stretch, from lengths by state."""
        assert set(states) <= set(STATES)
        amounts = {f"{state}_ns": round(ms * MS) for state, ms in states.items()}
        span = sum(amounts.values())
        self.row("stretches", time_ns=self.now, span_ns=span, thread=thread, **amounts)
        self.now += span
        return self

    def compute(self, ms, *frames, thread=0):
        start = self.now
        self.run_for(ms, *frames, thread=thread, **self._columns)
        self.now = start
        return self.spend(thread, running=ms)

    def block(self, ms, *frames, thread=0, **columns):
        self._wait(Metric.BLOCKED, ms, frames, thread, columns)
        return self.spend(thread, blocked=ms)

    def wait_for(self, ms, *frames, thread=0, **columns):
        """An await, during which the loop is idle."""
        self._wait(Metric.AWAITED, ms, (CHAIN_END, *frames), thread, columns)
        return self.spend(thread, idle=ms)

    def _wait(self, metric, ms, frames, thread, columns):
        stack = self.builder.stack(js(f) if isinstance(f, str) else f for f in frames)
        columns = self._columns | columns
        self.builder.add_sample(self.now, round(ms * MS), thread, stack, metric=metric, **columns)

    @contextmanager
    def turn(self, thread=0):
        start = self.now
        yield
        if self.now - start >= SHORTEST_STALL_NS:
            self.row("stalls", time_ns=start, span_ns=self.now - start, thread=thread)

    @contextmanager
    def labelled(self, **labels):
        before = self._columns
        self._columns = before | {"labels": self.builder.labels(labels)}
        yield
        self._columns = before

    @contextmanager
    def request(self, route, thread=0):
        self._requests += 1
        start, labels, id_ = self.now, self.builder.labels({"route": route}), self._requests
        self._columns = {"labels": labels, "request": id_}
        yield
        self._columns, span = {}, self.now - start
        self.row(
            "requests", time_ns=start, span_ns=span, thread=thread, labels=labels, id=id_, count=1
        )

    def build(self):
        self.builder.run.wall_ns = self.now
        return super().build()


def slow_service(**run):
    """2,000 ms of a main thread: running 360, idle 1,290, blocked 330 and queued 20.

    | ms        | What                                                              |
    | 0-100     | a stall: start-up, in `setUp`                                     |
    | 200-400   | requests 1 to 10 for USERS: 5 ms of CPU and one await of 15 ms    |
    | 400-820   | requests 11 and 12 for ORDERS: 10 awaits of 20 ms in a loop, then |
    |           | 10 ms of CPU, whose label is unsure                               |
    | 900-1210  | request 13 for REPORT, a stall: `callGit` is blocked for 300 ms   |
    | 1300-1500 | a stall: a timer, in `spin` under `rebuildCache`                  |
    | 1500-1530 | 60 short waits                                                    |

    Thread 1 is a pool's. It has no CPU samples, and waits for work all the time.
    """
    made = Timeline(**run)
    pool = made.thread(100, 101, "libuv-worker")
    for_work = made.builder.labels(dict([FOR_WORK]))
    made.block(2000, native("worker", NODE), native("futex_wait"), thread=pool, labels=for_work)
    made.now = 0
    with made.turn():
        made.compute(100, *START_UP, js("setUp", 2))
    made.spend(idle=100)
    for _ in range(10):
        with made.request(USERS):
            made.compute(5, *REQUEST, js("getUser", 11, start=10))
            made.wait_for(15, awaiting("getUser", 12, 10), awaiting("query", 6, 5))
    for _ in range(2):
        with made.request(ORDERS):
            for turn in range(10):
                loop = awaiting("listOrders", 22, 20, repeats=turn > 0)
                made.wait_for(20, loop, awaiting("query", 6, 5))
            with made.labelled(route=ORDERS, unsure="a callback"):
                made.compute(10, *IO, CHAIN_END, awaiting("listOrders", 23, 20), "render")
    made.spend(idle=80)
    with made.turn(), made.request(REPORT):
        made.compute(10, *REQUEST, js("report", 31, start=30))
        made.block(
            300, *REQUEST, js("report", 32, start=30), js("callGit", 41, start=40), *EXEC_SYNC
        )
    made.spend(idle=90)
    with made.turn():
        rebuild = js("rebuildCache", 51, start=50)
        made.compute(150, *TIMER, rebuild, js("spin", 61, start=60))
        made.spend(queued=20).compute(30, *TIMER, rebuild)
    return made.block(30, SHORT_WAITS, count=60).spend(idle=470)
