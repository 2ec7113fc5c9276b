"""The statistics of `diff` over windows, on seeded fleets of numbers."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support.fleet_model import Model, changes_of, flagged
from truestack.analysis.spread import student_quantile
from truestack.fleet.reading.splitting import block_edges

FLEET = Model(hosts=40, windows=60, functions=100)
HOUR = 3600 * 10**9


@pytest.mark.parametrize(
    ("degrees", "tail", "tabled"),
    [(4, 0.025, 2.776), (10, 0.005, 3.169), (18, 0.0005, 3.922), (30, 0.001, 3.385)],
)
def test_students_quantiles_are_those_of_the_tables(degrees, tail, tabled):
    found = student_quantile(np.array([tail]), np.array([degrees]))
    assert found == pytest.approx(tabled, rel=0.005)


@pytest.mark.parametrize("seed", range(5))
def test_five_percent_in_one_function_is_found_among_noisy_hosts_and_nothing_else(seed):
    fleet = replace(FLEET, windows=240)
    changes = changes_of(*fleet.draw(seed, slowdown=1.05))
    assert flagged(changes) == {fleet.planted: "slower"}
    own = changes.functions[fleet.planted][0]
    assert abs(own.delta - 0.05 * own.before) < own.error


def _alarms_if_windows_were_independent(counts, later):
    shares = counts / counts.sum(axis=2, keepdims=True)
    before, after = shares[~later], shares[later]
    errors = np.sqrt(before.var(axis=0) / len(before) + after.var(axis=0) / len(after))
    # Bonferroni's limit for 100 functions at 5%.
    return (abs(after.mean(axis=0) - before.mean(axis=0)) > 3.48 * errors).any()


@pytest.mark.parametrize(
    "fleet",
    [
        pytest.param(
            replace(FLEET, hosts=12, each_start=0.08), id="each start of a program differs"
        ),
        pytest.param(replace(FLEET, hosts=12, fleets_mix=0.06), id="the fleet's traffic wanders"),
        pytest.param(replace(FLEET, hosts=16, canaries=8, host_and_function=0.1), id="halves"),
        pytest.param(replace(FLEET, hosts=16, canaries=1, host_and_function=0.1), id="one canary"),
        pytest.param(replace(FLEET, hosts=1, windows=200, wandering_mix=0.2), id="one host"),
    ],
)
def test_equal_versions_raise_few_alarms_where_independent_windows_would_raise_many(fleet):
    fleets = [fleet.draw(seed) for seed in range(30)]
    assert sum(_alarms_if_windows_were_independent(*each) for each in fleets) >= 24
    assert sum(bool(flagged(changes_of(*each, noise=0))) for each in fleets) <= 3


def test_what_a_host_has_on_both_sides_cancels():
    def error(fleet):
        own = changes_of(*fleet.draw(1)).functions[0][0]
        return own.error / own.before

    unlike = replace(FLEET, host_and_function=0.2, wandering_load=0)
    assert 2 * error(unlike) < error(replace(unlike, canaries=20))


def test_more_load_changes_the_whole_and_no_function_not_even_a_timers():
    counts, later = replace(FLEET, wandering_load=0.02).draw(2)
    counts[later] = np.random.default_rng(2).binomial(counts[later], 0.6)
    counts[:, :, 5] = np.random.default_rng(3).poisson(50, later.shape)
    changes = changes_of(counts, later)
    assert (changes.overall.verdict, flagged(changes)) == ("faster", {})
    assert changes.scale == pytest.approx(1 / 0.6, rel=0.05)


def test_a_function_that_dominates_is_blamed_and_not_the_others():
    fleet = replace(FLEET, functions=8, planted=0)
    counts, later = fleet.draw(3, slowdown=1.5)
    counts[:, :, 0] *= 10
    assert flagged(changes_of(counts, later)) == {0: "slower"}


def test_a_burst_on_one_host_is_no_change_and_new_work_on_all_is():
    counts, later = FLEET.draw(4)
    counts[:, :, 98:] = 0
    counts[7, -2:, 98] = 2000
    counts[later, 99] = 10
    assert flagged(changes_of(counts, later)) == {99: "slower"}


@pytest.mark.parametrize("windows", [8, 12, 40])
def test_a_few_short_windows_of_a_steady_toy_show_that_it_doubled(windows):
    toy = Model(hosts=1, windows=windows, functions=3, samples=200, wandering_load=0, planted=1)
    found = [flagged(changes_of(*toy.draw(seed, slowdown=2))) for seed in range(20)]
    assert found.count({1: "slower"}) >= 17


def test_with_few_hosts_the_allowance_of_two_runs_applies():
    few, many = (changes_of(*replace(FLEET, hosts=hosts).draw(5)) for hosts in (4, 5))
    assert (few.has_spread_of_hosts, few.noise) == (False, 0.1)
    assert (many.has_spread_of_hosts, many.noise) == (True, 0.01)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ((0, HOUR), (HOUR, 2 * HOUR)),
        ((0, HOUR), (0, HOUR)),
        ((0, 2 * HOUR), (HOUR, 3 * HOUR)),
        ((0, 900 * HOUR), (500 * HOUR, 501 * HOUR)),
        ((5, 24 * HOUR), (100 * HOUR + 7, 124 * HOUR)),
    ],
)
def test_each_side_has_about_ten_blocks_and_all_are_few(before, after):
    edges = block_edges(before, after)
    assert len(edges) <= 31
    for start, end in (before, after):
        assert sum(start < edge < end for edge in edges) >= 9
