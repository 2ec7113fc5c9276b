"""On a busy machine, the ptrace sampler must not favour the places where a thread loses its CPU."""

import itertools

import pytest

from truestack.capture.tracer import cpu_use
from truestack.capture.tracer.ticks import Ticks

MS = 1_000_000
PERIOD = 5 * MS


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


@pytest.mark.parametrize(("queued_ms", "had_a_cpu"), [(0, True), (2, True), (3, False)])
def test_a_thread_that_was_in_the_queue_before_the_tick(monkeypatch, queued_ms, had_a_cpu):
    schedules = iter([f"900 {50 * MS} 7", f"990 {(50 + queued_ms) * MS} 8"])
    monkeypatch.setattr(cpu_use, "_read_small", lambda _: next(schedules).encode())
    thread = cpu_use.Thread(1, 1, 0)
    thread.update(100 * MS)
    thread.ask_to_stop(100 * MS)
    thread.update(102 * MS)
    assert thread.had_a_cpu(102 * MS) == had_a_cpu
