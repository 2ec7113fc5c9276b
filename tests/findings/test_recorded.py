"""Findings of real programs, in which each fault was planted at a marked line."""

import json
import random
from pathlib import Path

import pytest

from tests.support import machine
from tests.support.command import truestack
from truestack import store
from truestack.model.shapes import Shape
from truestack.pipeline.record import record
from truestack.runtimes.v8 import shape_queue
from truestack.runtimes.v8.heap.memory import Memory
from truestack.runtimes.v8.heap.shapes.reader import ShapeReader

PROGRAMS = Path(__file__).parent / "programs"
# The lines of these tiers are only in memory, and a short program may end before that is read.
WITH_LINES = "--no-sparkplug", "--no-maglev"
WEIGHED = {Shape("Object", (f"tag{number}", "weight")) for number in range(12)}
# By the mark on a line of shapes.js: the property, and every shape that it meets.
MEGAMORPHIC = {
    "load": ("weight", WEIGHED),
    "store": ("weight", WEIGHED),
    "inherited": ("girth", {Shape(letter, ("girth",)) for letter in "ABCDEFG"}),
}
DEOPTIMIZED = {
    "abscissa": (
        "x",
        {Shape("Point", ("x", "y")), Shape("Object", ("y", "x", "[Symbol.iterator]"))},
    ),
    "length": ("length", {Shape("Array", elements="doubles"), Shape("Object", ("length",))}),
}


def fewest(shapes):
    """Entries of V8's cache evict one another, so it need never hold all at once."""
    return min(len(shapes), 5)


def marked(program, mark):
    lines = (PROGRAMS / program).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"// {mark}"))


def findings(path, *filters):
    """Without those that a busy machine gives any program."""
    found = json.loads(truestack("report", path, "--json", *filters).stdout)["findings"]
    return {each["code"]: each for each in found if each["code"] != "starved"}


def recorded(folder, program):
    path = folder / "saved"
    truestack("record", "-o", path, "--", machine.node(), *WITH_LINES, PROGRAMS / program)
    return path


def record_shapes(node, folder, expected, **options):
    """The program runs until the recorder has read all that is expected, however late that is."""
    add, stop = shape_queue.add_shapes, folder / "stop"

    def add_and_stop(known, more):
        add(known, more)
        counts = {spot.line: seen.count for spot, seen in known.items()}
        if all(counts.get(marked("shapes.js", k), 0) >= fewest(v[1]) for k, v in expected.items()):
            stop.touch()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shape_queue, "add_shapes", add_and_stop)
        command = [node, "--allow-natives-syntax", PROGRAMS / "shapes.js", stop]
        profile = record(list(map(str, command)), **options)
    store.save(profile, folder / "saved")
    return folder / "saved"


def assert_shapes(path, expected, *, megamorphic):
    by_line = {spot.line: seen for spot, seen in store.load(path).shapes.items()}
    for mark, (name, shapes) in expected.items():
        seen = by_line[marked("shapes.js", mark)]
        assert (seen.property, seen.is_megamorphic) == (name, megamorphic)
        assert fewest(shapes) <= seen.count <= len(shapes)
        assert set(seen.shapes) <= shapes
        assert len(seen.shapes) == min(seen.count, 8)


@pytest.fixture(scope="module", params=[20, 22, 24, 25, 26])
def shaped(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    return record_shapes(machine.node(request.param), folder, MEGAMORPHIC | DEOPTIMIZED)


def test_the_shapes_are_those_that_the_program_made(shaped):
    assert_shapes(shaped, MEGAMORPHIC, megamorphic=True)
    assert_shapes(shaped, DEOPTIMIZED, megamorphic=False)
    sites = {
        x["function"]: x for x in json.loads(truestack("deopts", shaped, "--json").stdout)["deopts"]
    }
    assert (sites["abscissa"]["property"], sites["abscissa"]["shape_count"]) == ("x", 2)


@pytest.mark.parametrize("stage", ["store", "keyed"])
def test_a_megamorphic_access_is_found_at_its_line(shaped, stage):
    finding = findings(shaped, "--focus", stage)["megamorphic"]
    assert (finding["function"], finding["line"]) == (stage, marked("shapes.js", stage))
    assert finding["arguments"].get("by_key", False) == (stage == "keyed")
    assert finding["arguments"].get("property") == ("weight" if stage == "store" else None)


@pytest.mark.exhaustive
def test_shapes_need_nothing_inside_the_program(tmp_path):
    path = record_shapes(machine.node(), tmp_path, MEGAMORPHIC, passive=True)
    assert_shapes(path, MEGAMORPHIC, megamorphic=True)


def test_only_the_pattern_that_backtracks_is_blamed(tmp_path):
    path = recorded(tmp_path, "patterns.js")
    finding = findings(path)["regexp"]
    assert (finding["function"], finding["line"]) == (
        "isSentence",
        marked("patterns.js", "backtracks"),
    )
    assert finding["arguments"]["pattern"] == r"/^(\w+ ?)*$/"
    assert "regexp" not in findings(path, "--exclude", "hostile")


@pytest.mark.exhaustive
def test_a_synchronous_call_that_never_blocks_still_holds_up_requests(tmp_path):
    finding = findings(recorded(tmp_path, "server.js"))["sync-call"]
    assert (finding["function"], finding["line"]) == ("logIn", marked("server.js", "sync"))
    assert finding["arguments"]["callee"] == "pbkdf2Sync"
    assert finding["arguments"]["in_request"]


def test_a_healthy_program_has_only_its_hottest_code(tmp_path):
    assert list(findings(recorded(tmp_path, "healthy.js"))) == ["hottest"]


@pytest.mark.exhaustive
def test_memory_that_changes_as_it_is_read_gives_no_shapes_or_sound_ones(tmp_path, monkeypatch):
    read, readings = ShapeReader.read, []

    def read_and_keep(reader, *arguments, **options):
        live, copies = reader._memory, {}
        memory = Memory(live.build, lambda *span: copies.setdefault(span, live._read(*span)))
        if answers := list(read(ShapeReader(memory), *arguments, **options)):
            readings.append((live.build, copies, arguments, options, answers))
        return answers

    monkeypatch.setattr(ShapeReader, "read", read_and_keep)
    record_shapes(machine.node(), tmp_path, MEGAMORPHIC | DEOPTIMIZED)
    chance, changed = random.Random(5), 0
    for build, copies, arguments, options, answers in {
        x[3]["megamorphic"]: x for x in readings
    }.values():
        small = [span for span, data in copies.items() if data and len(data) < 4096]
        for _ in range(150):
            damaged = dict(copies)
            for span in chance.sample(small, len(small) // 50 + 1):
                data, at = bytearray(copies[span]), chance.randrange(span[1])
                data[at] = chance.choice([0, 0xFF, data[at] ^ 1 << chance.randrange(8)])
                damaged[span] = bytes(data)
            memory = Memory(build, lambda *span, known=damaged: known.get(span))
            found = list(read(ShapeReader(memory), *arguments, **options))
            assert all(seen.count >= max(len(seen.shapes), 2) for _, seen in found)
            changed += found != answers
    assert changed
