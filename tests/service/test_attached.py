"""`record -p` on a running service, with nothing inside it.

The two faults that hold up the loop are planted one at a time, as they could share a turn.
"""

import pytest

from tests.service.visits import attached, ms_at, own_frames, place, planted
from tests.support import machine

OTHER_FAULTS = ("query-loop", "upstream")
# The accuracy that is promised for an attached process.
ERROR_MS = 10

pytestmark = pytest.mark.parametrize("major", [20, 26])


def assert_each_is_a_stall(visit, function, cause):
    stalls = [each for each in visit.report["stalls"] if each["function"] == function]
    assert len(stalls) == len(visit.own[function]), visit.output("report", "--stalls")
    for stall, took in zip(stalls, visit.own[function], strict=True):
        error = max(ERROR_MS, stall["error_ms"])
        assert took - error <= stall["duration_ms"] <= visit.longest_turn_ms + error, stall
        assert stall["cause"] == cause
    assert function in [
        each["function"] for each in visit.findings("stall") + visit.findings("sync-call")
    ]
    assert function in visit.summary
    return stalls


def test_the_blocking_call_is_found(backends, major, tmp_path):
    visit = attached(backends, machine.node(major), tmp_path, ["sync-call", *OTHER_FAULTS])
    where = planted("renderInvoice")
    assert [place(each) for each in visit.findings("sync-call")] == [where]
    assert visit.findings("sync-call")[0]["arguments"]["callee"] == "execFileSync"

    # The call also computes, and may be queued, so its time is more than its waits.
    rows, took = visit.rows("blocked"), sum(visit.own["renderInvoice"])
    stalls = assert_each_is_a_stall(visit, "renderInvoice", "request")
    not_blocked = sum(stall["running_ms"] + stall["queued_ms"] for stall in stalls)
    assert 0.95 * (took - not_blocked) <= ms_at(rows, where) <= took
    callers = {tuple(frame["name"] for frame in own_frames(row)) for row in rows}
    assert {each for each in callers if "renderInvoice" in each} == {
        ("getInvoice", "renderInvoice")
    }


@pytest.mark.exhaustive
def test_the_stall_is_found_and_its_filter_shows_it(backends, major, tmp_path):
    visit = attached(backends, machine.node(major), tmp_path, ["stall", *OTHER_FAULTS])
    stall = assert_each_is_a_stall(visit, "refreshCatalog", "timer")[0]
    visit.assert_no_false_sync_call()
    alone = visit.json(*stall["filter"].split())
    assert alone["functions"][0]["name"] == "refreshCatalog"
    assert alone["sampled_ms"] <= stall["duration_ms"] * 1.05
