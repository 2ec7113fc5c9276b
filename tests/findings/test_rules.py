"""What is and is not a finding, and that each view tells it alike."""

import json
import random

import pytest

from tests.findings.made_up import CHECK, LOOKUP, MAIN, MANY, TEST, TOTAL, faulty, healthy, pattern
from tests.support.command import truestack
from tests.support.profiles import APP, Sketch, builtin, internal, js, native
from tests.support.waiting import IO, REQUEST, START_UP, TIMER, Timeline, of_node, slow_service
from truestack.analysis.all_findings import all_findings, evidence_metric
from truestack.analysis.merge import merge
from truestack.model.frames import Owner
from truestack.model.metrics import Metric
from truestack.model.shapes import SeenShapes, Shape, Spot
from truestack.views.finding_sentences import MEMORY_SENTENCES, SENTENCES, WAIT_SENTENCES, Cure
from truestack.views.finding_wording import cure, message
from truestack.views.shape_wording import shapes_sentence

HASH = of_node("pbkdf2Sync", "internal/crypto/pbkdf2"), native("SHA256")


def faults(made):
    return [(x.code, x.function.name, x.at.line) for x in all_findings(made.build())][1:]


def test_each_has_its_line_its_cost_and_its_cure(tmp_path):
    path = faulty().save(tmp_path / "saved")
    hottest, lookup, regexp, deopt = json.loads(truestack("report", path, "--json").stdout)[
        "findings"
    ]
    assert lookup["message"] == (
        "total spends 350 ms, 35.0% of the time, in megamorphic property access, most at app.js:6."
        " Such uses of .cents met at least 9 shapes, such as {k0, cents}, {k1, cents},"
        " {k2, cents}. " + lookup["cure"]
    )
    assert (lookup["file"], lookup["line"], lookup["share"]) == (APP, 6, 0.35)
    assert lookup["arguments"]["shapes"][0]["properties"] == ["k0", "cents"]
    assert (regexp["code"], regexp["function"], regexp["line"]) == ("regexp", "check", 10)
    assert regexp["arguments"] == {
        "pattern": "/^(a+)+$/",
        "growth": "exponential",
        "part": "(a+)+",
        "place_share": 0.2,
    }
    shapes = "It met 2 shapes: Book {id, cents}, {cents, id}."
    assert shapes in deopt["message"]
    assert shapes in truestack("deopts", path).stdout

    summary, listed = (truestack("report", path, *view).stdout for view in ([], ["--findings"]))
    assert all(each["message"] in summary for each in (lookup, regexp))
    assert all(each["message"] in listed for each in (hottest, lookup, regexp, deopt))
    assert f"deopt-loop  {APP}:13" in listed


def test_every_fault_has_a_cure():
    for code, sentences in (SENTENCES | WAIT_SENTENCES | MEMORY_SENTENCES).items():
        assert sum(isinstance(each, Cure) for each in sentences) == (code != "hottest"), code
    profile = slow_service().build()
    for finding in all_findings(profile):
        if finding.code in WAIT_SENTENCES:
            assert cure(finding, profile) in message(finding, profile)
            assert f"app.js:{finding.at.line}" in message(finding, profile)


def test_a_short_healthy_run_is_not_blamed_for_warming_up():
    made = (
        Sketch()
        .run_for(200, MAIN, TOTAL)
        .run_for(30, MAIN, TOTAL, LOOKUP)
        .run_for(150, internal("C", Owner.COMPILER))
    )
    made.run_for(45, internal("Scavenge", Owner.GC)).compiled(TOTAL).deopt(TOTAL)
    assert faults(made.run_for(20, MAIN, TOTAL._replace(tier="interpreter"))) == []


@pytest.mark.parametrize(
    "stack",
    [
        (TOTAL, builtin("LoadIC", internal=True)),
        (TOTAL, builtin("StoreIC", internal=True)),
        (TOTAL, LOOKUP, js("getter", 30, tier="turbofan")),
        (TOTAL, of_node("emit", "events"), LOOKUP),
    ],
)
def test_not_every_lookup_is_a_megamorphic_one_of_the_users(stack):
    assert faults(healthy().run_for(300, MAIN, *stack)) == []


def test_a_general_store_is_megamorphic_where_its_shapes_say_so():
    made = healthy().run_for(300, MAIN, TOTAL, builtin("StoreIC", internal=True))
    made.builder.shapes[Spot(APP, 6, 38)] = MANY
    assert faults(made) == [("megamorphic", "total", 6)]


def test_the_shapes_are_those_of_the_line_that_is_named():
    made = faulty().run_for(400, MAIN, TOTAL._replace(line=7), LOOKUP)
    finding = all_findings(made.build())[1]
    assert (finding.at.line, finding.weight, "shapes" in finding.arguments) == (7, 750e6, False)


def test_a_finding_says_when_it_rests_on_unsure_frames():
    profile = healthy().run_for(300, MAIN, TOTAL._replace(unsure="inlined?"), LOOKUP).build()
    assert "That rests on unsure frames." in message(all_findings(profile)[1], profile)


def test_shapes_survive_a_merge_of_two_versions_of_a_file():
    other = faulty()
    other.builder.sources[APP] += "// changed\n"
    merged = merge([faulty().build(), other.build()])
    lookups = {frame.function.file for frame in merged.frames if frame.line == 6}
    assert len(lookups) == 2
    assert {spot.file for spot in merged.shapes} == lookups


def test_long_shapes_are_shown_where_they_differ():
    shapes = tuple(Shape("Node", (*"abcdef", last, *"wxyz")) for last in ("left", "body"))
    assert "Node {…, f, left, w, x, …}, Node {…, f, body, w, x, …}" in shapes_sentence(
        SeenShapes("a", 2, shapes)
    )
    assert "prototypes" in shapes_sentence(SeenShapes("a", 3, shapes[:1]))


def short_matches(text):
    """One sample in ten at the pattern's place is in the call, and not in the match."""
    made, chance = healthy(), random.Random(1)
    for _ in range(600):
        made.run_for(
            1, MAIN, CHECK._replace(column=9), TEST, *[pattern(text)] * (chance.random() < 0.9)
        )
    return made


def test_a_pattern_is_blamed_only_if_it_can_backtrack_and_did_run_long():
    assert faults(healthy().run_for(300, MAIN, CHECK, TEST, pattern("^a+$"))) == []
    assert faults(short_matches("^(a+)+$")) == []
    place = CHECK._replace(column=9)
    once_long = short_matches("^(a+)+$").run_for(250, MAIN, place, TEST, pattern("^(a+)+$"))
    assert faults(once_long) == [("regexp", "check", 10)]


def serving(*work, cause=REQUEST):
    made = Timeline()
    for _ in range(20):
        made.compute(2, *REQUEST, "route").compute(8, *cause, js("logIn", 7), *work).spend(idle=400)
    return made


def test_a_synchronous_call_counts_in_a_server_that_is_mostly_idle():
    profile = serving(*HASH).build()
    finding = all_findings(profile)[1]
    assert message(finding, profile) == (
        "logIn blocks the event loop in pbkdf2Sync for 160 ms, 2% of the wall time. It does so"
        " inside a request, and every other request waits. Make the call at app.js:7 asynchronous."
    )
    assert evidence_metric(finding) is Metric.CPU
    # After an await, a stack no longer shows the request.
    assert faults(serving(*HASH, cause=IO)) == [("sync-call", "logIn", 7)]


def test_a_call_is_placed_though_most_of_its_samples_have_no_line():
    made = serving(*HASH).compute(500, *REQUEST, js("logIn"), *HASH)
    assert faults(made) == [("sync-call", "logIn", 7)]


def test_it_does_not_count_where_no_request_waits_or_the_runtime_made_it():
    assert faults(serving(*HASH, cause=START_UP)) == []
    assert faults(serving(of_node("require", "module"), of_node("readFileSync", "fs"))) == []
    assert faults(serving(js("hashSync", 9))) == []
    script = Timeline()
    for _ in range(20):
        script.compute(20, *TIMER, "logIn", *HASH).spend(idle=5)
    assert faults(script) == []


@pytest.mark.parametrize(("idle_after", "stalls"), [(0, False), (100, True)])
def test_the_job_of_a_command_is_no_stall(idle_after, stalls):
    made = Timeline(exit_status=0).spend(idle=20)
    with made.turn():
        made.compute(400, *IO, js("convert", 3))
    made.spend(running=1, idle=idle_after)
    assert faults(made) == [("stall", "convert", 3)] * stalls
