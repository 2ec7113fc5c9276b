import json

from tests.support.command import truestack
from tests.support.profiles import MS, Sketch, builtin, internal, js, kernel, native, profile_of
from truestack.analysis.deopts import deopt_sites
from truestack.analysis.findings import findings
from truestack.analysis.selection import Selection, select
from truestack.model.frames import Kind, Owner

OPTIMIZE = internal("Optimize", Owner.COMPILER)


def found(profile, whole=None):
    return [(each.code, each.function.name) for each in findings(profile, whole)]


def test_a_healthy_program_has_only_its_hottest_code():
    fast = js("f", tier="turbofan")
    assert found(profile_of({(fast,): 500, (js("f", tier="interpreter"),): 200})) == [
        ("hottest", "f")
    ]
    assert found(Sketch().build()) == []


def test_python_is_not_expected_to_be_optimized():
    for kind, codes in ((Kind.JS, 2), (Kind.PYTHON, 1)):
        assert len(found(profile_of({(js("f", kind=kind, tier="interpreter"),): 200}))) == codes


def test_the_compiler_is_the_hottest_code_only_where_no_function_is_worth_a_look():
    assert found(profile_of({(OPTIMIZE,): 60, ("f",): 10}))[0] == ("hottest", "f")
    assert found(profile_of({(OPTIMIZE,): 60, (native("poll"),): 1}))[0][1] == "(compiler)"


def test_the_compiler_has_one_share_in_both_its_findings():
    alone = {(OPTIMIZE,): 1500, (OPTIMIZE, kernel("fault")): 300}
    hottest, compiling = findings(profile_of({**alone, ("f", OPTIMIZE): 40}))
    assert (hottest.function.name, compiling.code) == ("(compiler)", "compiling")
    assert hottest.weight == compiling.weight == 1540 * MS


def test_a_filter_does_not_hide_that_a_function_was_optimized():
    whole = Sketch().deopt("f").run_for(300, js("f", tier="interpreter")).build()
    late = select(whole, Selection(start_ns=100 * MS))
    assert found(late, whole) == [("hottest", "f"), ("deopt-cost", "f")]


def test_the_costs_of_a_deopt_in_two_halves_of_a_run_add_up():
    made = Sketch().run_for(5, "g").compiled("f").deopt("f")
    whole = made.run_for(30, js("f", tier="interpreter")).build()
    halves = [Selection(end_ns=15 * MS), Selection(start_ns=15 * MS)]
    sites = [site for half in halves for site in deopt_sites(select(whole, half), whole)]
    assert [(len(site.events), site.cost_ns // MS) for site in sites] == [(1, 10), (0, 20)]


def test_findings_in_json(tmp_path):
    made = Sketch().run_for(6, js("load", 4), builtin("JsonParse")).run_for(2, js("load", 3))
    for _ in range(5):
        made.compiled("f").deopt(js("g", 7, file="/app/g.js"), js("f", 2))
    path = made.run_for(2, js("f", tier="interpreter")).save(tmp_path / "saved")
    assert json.loads(truestack("report", path, "--json").stdout)["findings"] == [
        {
            "code": "hottest",
            "message": "load is the hottest code, with 80.0% of the time."
            " It spends 75.0% of that in JsonParse. Look at app.js:4.",
            "cure": None,
            "function": "load",
            "title": None,
            "file": "/app/app.js",
            "line": 4,
            "share": 0.8,
            "arguments": {"callee": "JsonParse", "callee_share": 0.6, "place_share": 0.6},
        },
        {
            "code": "deopt-loop",
            "message": "f is in a deopt loop: it lost its optimized code 5 times (wrong map)."
            " That cost about 2 ms, 20.0% of the time. What wrong map means.",
            "cure": "What wrong map means.",
            "function": "f",
            "title": None,
            "file": "/app/g.js",
            "line": 7,
            "share": 0.2,
            "arguments": {"reason": "wrong map", "count": 5},
        },
    ]
