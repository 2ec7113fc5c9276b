"""Which CPUs the tracer visits, on a made-up machine of four."""

import os
from types import SimpleNamespace

import pytest

from truestack.capture.tracer import cpu_use, migration

SECOND = 10**9


@pytest.fixture
def machine(monkeypatch):
    """The tracer starts pinned to CPU 0, in a cpuset that lacks CPU 3."""
    state = SimpleNamespace(mask={0}, now=0, wait=0, stats={})

    def set_affinity(_, cpus):
        state.mask = cpus & {0, 1, 2}
        state.now += state.wait

    system = SimpleNamespace(
        sched_getaffinity=lambda _: state.mask, sched_setaffinity=set_affinity, sysconf=lambda _: 4
    )
    clock = SimpleNamespace(monotonic_ns=lambda: state.now, sleep=lambda _: None)
    monkeypatch.setattr(migration, "os", system)
    monkeypatch.setattr(migration, "time", clock)
    monkeypatch.setattr(migration, "current_cpu", lambda: 0)
    monkeypatch.setattr(cpu_use, "read_small", state.stats.get)
    return state


def caller_on(machine, cpu, policy=os.SCHED_OTHER):
    tid = len(machine.stats) + 1
    stat = f"{tid} (a) R {'0 ' * 35}{cpu} 0 {policy} 0 0"
    machine.stats[f"/proc/1/task/{tid}/stat".encode()] = stat.encode()
    thread = cpu_use.Thread(1, tid, 0)
    thread.stat()
    thread.count_stop(in_call=True)
    return thread


def test_a_pinned_tracer_visits_the_rest_of_its_cpuset_and_goes_back(machine):
    here, inside, outside = (caller_on(machine, cpu) for cpu in (0, 1, 3))
    tracer = migration.Migrator()
    assert machine.mask == {0}
    assert tracer.plan([here, inside, outside], 0) == ([here, outside], {1: [inside]})
    with tracer.visit(1) as on_time:
        assert on_time
        assert machine.mask == {1}
    assert machine.mask == {0}


def test_a_cpu_is_not_visited_while_a_real_time_thread_holds_it(machine):
    urgent = caller_on(machine, 1, os.SCHED_FIFO)
    beside, apart = caller_on(machine, 1), caller_on(machine, 2)
    tracer = migration.Migrator()
    assert tracer.plan([urgent, beside, apart], 0) == ([urgent, beside], {2: [apart]})
    urgent.was_running = False
    assert tracer.plan([urgent, beside, apart], 0) == ([urgent], {1: [beside], 2: [apart]})


def test_a_cpu_that_kept_the_tracer_waiting_is_avoided_for_a_while(machine):
    slow, other = caller_on(machine, 1), caller_on(machine, 2)
    tracer = migration.Migrator()
    machine.wait = SECOND
    with tracer.visit(1):
        pass
    assert tracer.plan([slow, other], 10 * SECOND) == ([slow], {2: [other]})
    assert tracer.plan([slow, other], 1000 * SECOND) == ([], {1: [slow], 2: [other]})
