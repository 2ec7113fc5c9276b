"""A V8 that is not as we know it must give a reason, and never names."""

from dataclasses import replace

import pytest

from tests.heap.image import MAJORS, NODES, Space, load
from tests.heap.replay import Replay
from truestack.runtimes.v8.heap import heap_reasons
from truestack.runtimes.v8.heap.build import Build, UnknownBuildError

_MAJOR, _MINOR = "_ZN2v88internal7Version6major_E", "_ZN2v88internal7Version6minor_E"


def _why_not(facts):
    try:
        Build(facts)
    except UnknownBuildError as error:
        return error.why
    return None


def _with(facts, changes):
    return replace(facts, constants=facts.constants | changes)


def test_an_unknown_version_is_named():
    why = _why_not(_with(load(26).facts, {_MINOR: 7}))
    assert why == heap_reasons.UNKNOWN_VERSION(version="14.7")


@pytest.mark.parametrize("name", [_MAJOR, "TaggedSize", "type_Code", "CodeKindBaseline"])
def test_a_missing_constant_is_told(name):
    facts = load(26).facts
    rest = {key: value for key, value in facts.constants.items() if key != name}
    assert _why_not(replace(facts, constants=rest)) == heap_reasons.NO_DEBUG_CONSTANTS


@pytest.mark.parametrize("node", NODES)
def test_without_any_one_type_a_build_is_refused_or_names_all(node):
    image = load(node)
    whole = Replay(image.facts, Space(image).read).frames(image.frames)
    for name in image.facts.constants:
        if name.startswith("type_") and ("Array" in name or "Wrapper" in name or "RegExp" in name):
            rest = {key: value for key, value in image.facts.constants.items() if key != name}
            if _why_not(facts := replace(image.facts, constants=rest)) is None:
                assert Replay(facts, Space(image).read).frames(image.frames) == whole, name


@pytest.mark.parametrize(
    "change",
    [
        lambda facts: _with(facts, {"TaggedSize": 4}),
        lambda facts: _with(facts, {"class_SharedFunctionInfo__name_or_scope_info": 32}),
        lambda facts: replace(facts, bytecode_sizes=b""),
        lambda facts: replace(facts, first_builtin_names=[]),
    ],
)
def test_another_layout_is_told(change):
    assert _why_not(change(load(26).facts)) == heap_reasons.UNUSUAL_BUILD


@pytest.mark.parametrize(("node", "other"), [(a, b) for a in MAJORS for b in MAJORS if a != b])
def test_a_process_with_another_layout_than_its_binary_has_no_heap(node, other):
    image = load(node)
    assert Replay(load(other).facts, Space(image).read).frames(image.frames) == []
