"""`record --async` on the service with all its faults, against its own clock."""

import re

import pytest

from tests.service.stage import FAULTS
from tests.service.visits import launched, ms_at, own_frames, place, planted
from tests.support import machine

HANDLERS = {
    "getProduct": "GET /products/:id",
    "getOrder": "GET /orders/:id",
    "getShipping": "GET /shipping/:id",
    "getInvoice": "GET /invoices/:id",
    "getSearch": "GET /search",
}


@pytest.fixture(scope="module", params=machine.NODE_MAJORS)
def visit(request, backends, tmp_path_factory):
    return launched(backends, machine.node(request.param), tmp_path_factory.mktemp("shop"), FAULTS)


@pytest.fixture(scope="module")
def by_route(visit):
    return visit.json("--by", "route")


@pytest.fixture(scope="module")
def costs(by_route):
    return {each["value"]: each for each in by_route["costs"] if each["value"]}


@pytest.fixture(scope="module")
def awaited(visit):
    return visit.rows("awaited")


def test_each_route_has_its_requests(visit, costs):
    assert costs.keys() == set(HANDLERS.values())
    for route, cost in costs.items():
        assert cost["requests"] == len(visit.own[route])
    for route in ("GET /orders/:id", "GET /shipping/:id", "GET /invoices/:id"):
        assert costs[route]["latency_ms"] == pytest.approx(sum(visit.own[route]), rel=0.05)


def test_each_slow_route_has_its_time_in_the_right_column(costs):
    def largest(route):
        return max(("cpu_ms", "blocked_ms", "awaited_ms"), key=lambda key: costs[route][key] or 0)

    assert largest("GET /orders/:id") == largest("GET /shipping/:id") == "awaited_ms"
    assert largest("GET /invoices/:id") == "blocked_ms"
    assert largest("GET /search") == "cpu_ms"


@pytest.mark.parametrize("metric", ["cpu", "blocked", "awaited"])
def test_time_under_a_handler_has_its_route(visit, awaited, metric):
    right = wrong = 0
    # A child has the handler's stack until its exec, but routes stay in their process.
    (server,) = {row["pid"] for row in awaited if own_frames(row)}
    for row in visit.rows(metric, "--process", str(server)):
        for route in {HANDLERS.get(frame["name"]) for frame in own_frames(row)} - {None}:
            is_right = row["labels"].get("route") == route
            right += is_right * row["weight_ms"]
            wrong += (not is_right) * row["weight_ms"]
    assert right > 99 * wrong


def test_the_periodic_work_has_no_route(visit):
    rows = visit.rows("cpu", "--focus", "refreshCatalog")
    assert {row["labels"].get("route") for row in rows} == {None}


def test_the_query_in_a_loop_is_the_only_serial_await(visit):
    (finding,) = visit.findings("serial-awaits")
    assert place(finding) == planted("loadEachProduct")
    queries, orders = len(visit.own["loadEachProduct"]), len(visit.own["GET /orders/:id"])
    assert finding["arguments"]["turns"] == queries / orders
    assert finding["arguments"]["route"] == "GET /orders/:id"
    assert "loadEachProduct" in visit.summary


@pytest.mark.parametrize(
    ("handler", "function"), [("getOrder", "loadEachProduct"), ("getShipping", "askCarrier")]
)
def test_an_await_has_its_time_and_its_caller(visit, awaited, handler, function):
    assert ms_at(awaited, planted(function)) == pytest.approx(sum(visit.own[function]), rel=0.05)
    chains = {tuple((each["name"], each["async"]) for each in own_frames(row)) for row in awaited}
    through = {chain for chain in chains if (function, True) in chain}
    assert through == {((handler, True), (function, True))}


def test_the_slowest_request_can_be_opened(visit):
    route = "GET /shipping/:id"
    slowest = visit.json("--by", "route", "--label", f"route={route}")["requests"][0]
    assert slowest["duration_ms"] == pytest.approx(max(visit.own[route]), rel=0.05)
    rows = visit.rows("awaited", "--request", str(slowest["id"]))
    assert {row["labels"]["route"] for row in rows} == {route}
    waited = ms_at(rows, planted("askCarrier"))
    assert any(waited == pytest.approx(took, rel=0.05) for took in visit.own["askCarrier"])
    assert "askCarrier" in visit.output("report", *slowest["filter"].split(), "--metric", "awaited")


def test_the_blocking_call_and_the_stall_are_found_too(visit):
    assert [place(each) for each in visit.findings("sync-call")] == [planted("renderInvoice")]
    assert "refreshCatalog" in [each["function"] for each in visit.findings("stall")]


def test_no_query_string_is_kept(visit):
    # Within a word, these digits may be an address's.
    query = re.compile(r"\bc4ca")
    assert not query.search(visit.output("export", "-f", "jsonl", "-o", "-"))
    assert not query.search(visit.output("report", "--by", "route", "--json"))
