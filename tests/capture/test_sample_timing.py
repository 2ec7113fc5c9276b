"""The ptrace sampler must not favour the places where a thread sleeps, wakes or loses its CPU."""

import itertools
import random
from collections import Counter
from pathlib import Path

import pytest

from truestack.capture.tracer import cpu_use, tracees, turns
from truestack.capture.tracer.ticks import Ticks

MS = 1_000_000
PERIOD = 5 * MS
THIRDS = pytest.approx([1 / 3] * 3, abs=0.035)


@pytest.fixture(autouse=True)
def _fixed_chance(monkeypatch):
    monkeypatch.setattr("truestack.capture.tracer.ticks.random", random.Random(1))


@pytest.fixture
def files(monkeypatch):
    """A made-up /proc, by the last part of each name."""
    found = {}

    def read(path):
        return found.get(path.decode().removeprefix("/proc/1/task/1/"), "").encode()

    monkeypatch.setattr(cpu_use, "read_small", read)
    monkeypatch.setattr(turns, "read_small", read)
    return found


def shares(amounts):
    return [amounts[third] / amounts.total() for third in range(3)]


def taken_in_ten_seconds(delays):
    """How late each tick was that was taken, for a tracer that wakes with these delays in turn."""
    ticks, taken = Ticks(PERIOD, 0), []
    for delay in itertools.takewhile(lambda _: ticks.due < 10_000 * MS, itertools.cycle(delays)):
        assert not ticks.take(ticks.due - 1)
        if ticks.take(ticks.due + delay):
            taken.append(delay)
    return taken


@pytest.mark.parametrize("delays", [[80_000], [80_000, MS, MS // 2]])
def test_late_ticks_are_replaced_by_timely_ones_at_the_same_rate(delays):
    taken = taken_in_ten_seconds(delays)
    assert set(taken) == {80_000}
    assert len(taken) == pytest.approx(2000, rel=0.05)


def test_a_timer_that_is_always_late_still_gives_samples():
    assert len(taken_in_ten_seconds([300_000])) > 1000


@pytest.mark.parametrize(("late_one_in", "is_busy"), [(20, False), (3, True)])
def test_a_machine_is_busy_only_while_many_ticks_are_late(late_one_in, is_busy):
    ticks = Ticks(PERIOD, 0)
    for number in range(1000):
        ticks.take(ticks.due + (number % late_one_in == 0) * MS)
    assert ticks.is_busy == is_busy
    for _ in range(1000):
        ticks.take(ticks.due)
    assert not ticks.is_busy


def test_work_that_starts_when_the_tracer_sleeps_is_sampled_evenly():
    """A queued thread gets the CPU after a late tick, and then works for half a period."""
    chance, ticks, found = random.Random(2), Ticks(PERIOD, 0), Counter()
    began = -PERIOD
    for _ in range(30_000):
        is_late = chance.random() < 0.3
        now = ticks.due + is_late * MS // 4
        is_working = now - began < PERIOD // 2
        if ticks.take(now) and is_working:
            found[6 * (now - began) // PERIOD] += 1
        if is_late and not is_working:
            began = now
    assert shares(found) == THIRDS


@pytest.mark.parametrize(
    ("is_elsewhere", "used_us", "queued_ms", "new_turns", "had_a_cpu"),
    [
        (False, 10, 0, 1, True),
        (False, 10, 2, 1, True),
        (False, 10, 3, 1, False),
        (True, 10, 0, 0, True),
        pytest.param(True, 10, 0, 1, False, id="just woken on another CPU"),
        pytest.param(True, 10, 1, 1, False, id="queued there"),
        pytest.param(True, 900, 1, 1, True, id="preempted there in a long call"),
    ],
)
def test_a_thread_that_was_in_the_queue(
    files, is_elsewhere, used_us, queued_ms, new_turns, had_a_cpu
):
    thread = cpu_use.Thread(1, 1, 0)
    files["schedstat"] = f"{MS} {50 * MS} 7"
    thread.update(100 * MS)
    thread.ask_to_stop(100 * MS, is_elsewhere=is_elsewhere)
    files["schedstat"] = f"{MS + 1000 * used_us} {(50 + queued_ms) * MS} {7 + new_turns}"
    thread.update(102 * MS)
    assert thread.had_a_cpu(102 * MS) == had_a_cpu


@pytest.mark.parametrize(
    ("left_at", "is_stopped"),
    [
        pytest.param("5000.000100", True, id="we took its CPU"),
        pytest.param("4999.700100", False, id="it has just woken"),
        pytest.param("7000.000100", False, id="it came from another CPU"),
        pytest.param(None, True, id="the kernel does not say"),
    ],
)
def test_on_our_cpu_only_the_thread_that_we_displaced_is_stopped(
    files, monkeypatch, left_at, is_stopped
):
    stopped = []
    monkeypatch.setattr(tracees.ptrace, "interrupt", stopped.append)
    files["stat"] = f"1 (a) R {'0 ' * 35}3 0 0 0 0"
    if left_at:
        files["sched"] = f"a (1, #threads: 1)\n---\nse.exec_start    :    {left_at}\n"
    thread = cpu_use.Thread(1, 1, 0)
    thread.name = "a"
    tracees.Tracees(None, PERIOD).interrupt_running([thread], turns.Turn(3, 5000 * MS + 900), 0, 0)
    assert (stopped, thread.was_running) == ([1] * is_stopped, True)


@pytest.mark.skipif(not Path("/proc/self/sched").exists(), reason="needs CONFIG_SCHED_DEBUG")
def test_this_kernel_says_when_our_turn_began():
    assert turns.Turn.just_begun().began_ns > 0


@pytest.mark.parametrize(("work_ms", "sleep_ms"), [(3, 5), (5, 3), (5, 15), (10, 2), (5, 0)])
def test_each_part_of_the_work_between_two_sleeps_has_its_true_weight(files, work_ms, sleep_ms):
    chance, ticks, weights = random.Random(3), Ticks(PERIOD, 0), Counter()
    thread, work = cpu_use.Thread(1, 1, 0), work_ms * MS
    began = 0
    for spell in range(5000):
        while (now := ticks.due) < began + work:
            assert ticks.take(now)
            used = spell * work + max(now - began, 0)
            files["schedstat"] = f"{used} 0 0"
            thread.update(now)
            if now >= began and (weight := thread.claim_sample(PERIOD, now)):
                assert weight > 0
                weights[3 * (now - began) // work] += weight
                assert abs(weights.total() - used) <= (3 * PERIOD if sleep_ms else 0)
        began += work + int(sleep_ms * MS * chance.uniform(0.5, 1.5))
    assert shares(weights) == THIRDS
