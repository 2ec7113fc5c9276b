"""The benchmarks' method, on simulated machines whose true ratios are known."""

import itertools
import math
import random

import pytest

from benchmarks import paired
from benchmarks.sections import slowdown


class Machine:
    """Its speed drifts, single pairs range from about 0.7 to 1.4, and some runs are disturbed."""

    def __init__(self, seed, noise=0.1):
        self.random, self.noise, self.drift, self.now = random.Random(seed), noise, 0.0, 0.0

    def run(self, seconds):
        self.drift = 0.98 * self.drift + self.random.gauss(0, self.noise / 3)
        disturbance = 2 if self.random.random() < 0.03 else 1
        taken = seconds * math.exp(self.drift + self.random.gauss(0, self.noise)) * disturbance
        self.now += taken
        return taken

    def compare(self, true_ratio, **limits):
        def estimate(runs):
            return paired.ratio(runs["slow"], runs["plain"])

        arms = {"plain": lambda: self.run(1), "slow": lambda: self.run(true_ratio)}
        runs = paired.run_rounds(
            arms, margin=lambda runs: estimate(runs).margin, clock=lambda: self.now, **limits
        )
        return estimate(runs)


@pytest.fixture(autouse=True)
def seeded_order(monkeypatch):
    monkeypatch.setattr(paired, "random", random.Random(1))


@pytest.mark.parametrize("rounds", [3, 5, 8, 14])
def test_intervals_hold_the_truth_nineteen_times_in_twenty(rounds):
    estimates = [Machine(seed).compare(1.1, most=rounds) for seed in range(600)]
    assert 0.92 < sum(each.low <= 1.1 <= each.high for each in estimates) / 600 < 0.98


def test_stopping_on_a_narrow_interval_keeps_it_honest():
    estimates = [Machine(seed, noise=0.04).compare(1.0) for seed in range(200)]
    assert all(each.margin <= paired.WANTED_MARGIN for each in estimates)
    assert sum(each.low <= 1 <= each.high for each in estimates) / 200 > 0.9


@pytest.mark.parametrize(("truth", "other"), [(1.10, 1.15), (1.15, 1.10)])
def test_it_tells_1_10_from_1_15(truth, other):
    """It should err one time in forty."""
    estimates = [Machine(seed).compare(truth).value for seed in range(40)]
    assert sum(abs(each - other) < abs(each - truth) for each in estimates) <= 3


def test_a_machine_that_slows_down_favours_no_arm():
    slower = (1.05**run for run in itertools.count())
    runs = paired.run_rounds(dict.fromkeys("ab", lambda: next(slower)), most=200)
    assert paired.ratio(runs["a"], runs["b"]).value == pytest.approx(1, abs=0.02)


def test_the_budget_ends_it_and_leaves_a_close_call_undecided():
    machine = Machine(1, noise=0.05)
    estimate = machine.compare(1.1, seconds=20)
    assert 15 < machine.now < 22
    assert [estimate.verdict(limit) for limit in (0.5, 1.1, 2)] == ["missed", "undecided", "met"]


def test_two_rounds_decide_nothing():
    estimate = paired.ratio([1, 1], [2, 2])
    assert (estimate.text(), estimate.verdict(1)) == ("0.50 [no interval]", "undecided")


@pytest.mark.parametrize(("freedom", "from_tables"), [(5, 2.571), (10, 2.228), (30, 2.042)])
def test_students_quantiles(freedom, from_tables):
    assert paired._student(freedom) == pytest.approx(from_tables, abs=0.005)


def test_slowdowns_are_held_against_the_peer_within_each_round():
    plain = [1.0, 2.0, 4.0, 1.5, 3.0]
    factors = {"plain": 1, "cpu-prof": 1.1, "attached": 1.05, "passive": 1.12, "launched": 1.14}
    times = {name: [factor * each for each in plain] for name, factor in factors.items()}
    rows = {name: (above, verdict) for name, _, above, _, verdict in slowdown.compare(times)}
    assert rows["attached"] == ("-0.05 [-0.05, -0.05]", "met")
    assert rows["passive"] == ("0.02 [0.02, 0.02]", "missed")
    assert rows["launched"] == ("0.04 [0.04, 0.04]", "met")
