"""The service with its faults cured: alone, and as the base of a gate."""

import json

import pytest

from tests.service.visits import launched
from tests.support import machine
from tests.support.command import truestack

ORDERS = [{"paths": ["/orders/#"], "requests": 100}] * 2

pytestmark = pytest.mark.exhaustive


@pytest.mark.parametrize("major", [20, 26])
def test_it_is_blamed_for_no_fault(backends, major, tmp_path):
    visit = launched(backends, machine.node(major), tmp_path, faults=())
    assert visit.report["loops_watched"]
    assert {"cpu", "awaited"} <= set(visit.report["metrics"])
    assert not visit.findings("serial-awaits")
    visit.assert_no_false_sync_call()

    # On a busy machine any program stalls. The shop then notices too.
    requests = visit.json("--by", "route", "--limit", "1000")["requests"]
    first, last = (f(each["start_ms"] for each in requests) for f in (min, max))
    for stall in visit.report["stalls"]:
        if first <= stall["start_ms"] <= last:
            assert stall["duration_ms"] - stall["error_ms"] <= visit.longest_turn_ms, stall


def test_the_gate_on_awaited_time_catches_a_new_query_in_a_loop(backends, tmp_path_factory):
    healthy, looping = (
        launched(
            backends, machine.node_preferring(24), tmp_path_factory.mktemp("shop"), faults, ORDERS
        )
        for faults in ([], ["query-loop"])
    )
    gate = "--metric", "awaited", "--fail-above", "10", "--json"
    worse = json.loads(truestack("diff", healthy.path, looping.path, *gate, status=1).stdout)
    assert worse["gate"]["failed"]
    grown = worse["functions"][0]
    assert grown["name"] == "loadEachProduct"
    assert grown["self"]["change"] == pytest.approx(sum(looping.own["loadEachProduct"]), rel=0.05)

    better = json.loads(truestack("diff", looping.path, healthy.path, *gate).stdout)
    assert not better["gate"]["failed"]
