"""Heaps whose objects' lives are known, sampled at random: only those that leak are growing."""

import numpy as np
import pytest

from tests.support.memory import STEP, evenly, sampled_readings
from truestack.analysis.trends import Trend, course

RUNS = 200
FOR_EVER = 1e9


def lives(births, lifetime):
    return births, np.broadcast_to(lifetime, len(births))


def both(*parts):
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


# Each gives the births and the lifetimes of a line's objects in ten seconds.
LEAKS = {
    "all is kept": lambda _: lives(evenly(20, 0, 10), FOR_EVER),
    "among garbage": lambda _: both(
        lives(evenly(50, 0, 10), FOR_EVER), lives(evenly(500, 0, 10), 0.02)
    ),
    "once requests come": lambda _: lives(evenly(30, 5, 10), FOR_EVER),
    "beside a table": lambda _: both(
        lives(evenly(30, 0, 10), FOR_EVER), lives(evenly(100, 0, 0.1), FOR_EVER)
    ),
}
SOUND = {
    "a cache that fills early": lambda _: lives(evenly(50, 0, 3), FOR_EVER),
    "a cache that fills late": lambda _: lives(evenly(50, 0, 6), FOR_EVER),
    "a cache that evicts the oldest": lambda _: lives(evenly(100, 0, 10), 4),
    "a small one that does": lambda _: lives(evenly(15, 0, 10), 3),
    "a cache of random keys": lambda chance: lives(chance.exponential(2.5, 3000), FOR_EVER),
    "requests in flight": lambda chance: lives(evenly(500, 0, 10), chance.uniform(0.01, 0.2)),
    "a buffer that is flushed": lambda chance: (
        births := evenly(200, 0, 10),
        (period := chance.uniform(0.7, 3)) - births % period,
    ),
    "one late load": lambda _: lives(evenly(50, 8.5, 8.6), FOR_EVER),
}


def courses(heap, readings):
    chance = np.random.default_rng(readings)
    for _ in range(RUNS):
        times = (np.arange(readings) + chance.uniform(0.5, 1, readings)) * 10 / readings
        sizes, made = sampled_readings(chance, *heap(chance), times)
        yield course((times * 1e9).astype(np.int64), sizes, STEP, made)


@pytest.mark.parametrize("readings", [8, 20])
@pytest.mark.parametrize("name", LEAKS)
def test_a_leak_is_growing(name, readings):
    growing = [each for each in courses(LEAKS[name], readings) if each.trend is Trend.GROWING]
    assert len(growing) >= 0.97 * RUNS


@pytest.mark.parametrize("readings", [5, 8, 20])
@pytest.mark.parametrize("name", SOUND)
def test_a_sound_heap_is_not(name, readings):
    assert sum(each.trend is Trend.GROWING for each in courses(SOUND[name], readings)) <= RUNS / 50


def test_the_rate_is_of_the_time_in_which_it_grew():
    rates = [each.bytes_per_second / 2**20 for each in courses(LEAKS["once requests come"], 20)]
    assert np.median(rates) == pytest.approx(30 / 5, rel=0.1)


def store(factor, phase, full_at):
    """The course of one array or Map that is filled at a constant rate, until it is full."""
    times = np.arange(1, 25) / 24
    steps = np.ceil(np.log(np.minimum(times, full_at)) / np.log(factor) + phase)
    return course((times * 1e10).astype(np.int64), factor**steps * 2.0**26, STEP)


@pytest.mark.parametrize("factor", [1.5, 2])
def test_one_store_grows_wherever_its_last_step_falls_unless_it_is_full(factor):
    phases = np.arange(0.01, 1, 0.02)
    assert {store(factor, phase, 1).trend for phase in phases} == {Trend.GROWING}
    assert {store(factor, phase, 0.35).trend for phase in phases} == {Trend.LEVELLED}


@pytest.mark.parametrize(
    ("sizes", "trend"),
    [
        ([10, 20, 30], Trend.UNKNOWN),
        ([10, 20, 30, 40], Trend.GROWING),
        ([10, 30, 40, 40, 40, 40], Trend.LEVELLED),
        ([10, 11, 9, 11], Trend.FLAT),
        ([10, 40, 10, 40], Trend.UNEVEN),
        ([40, 30, 20, 10], Trend.SHRANK),
    ],
)
def test_each_trend(sizes, trend):
    assert course(np.arange(len(sizes)) * 10**9, np.array(sizes) * 2.0**20, STEP).trend is trend
