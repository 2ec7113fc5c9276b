"""Names a stack of each Node from its captured memory, and compares with `Error.stack`."""

import re

import pytest

from tests.heap.image import NODES, Space, load
from tests.heap.replay import Replay

pytestmark = pytest.mark.parametrize("node", NODES)

# The builds that these were captured from have no Maglev.
_WITHOUT_MAGLEV = (20, 22, "20-aarch64", "22-aarch64")


def _frames(node, stack=None):
    image = load(node)
    return Replay(image.facts, Space(image).read).frames(stack or image.frames)


def test_every_name_line_and_column_is_that_of_v8(node):
    regexp, *frames = _frames(node)
    assert regexp.function.name == "/^(a+)+é$/"
    assert [(x.function.name, x.line, x.column) for x in frames] == load(node).truth
    assert not any(each.unsure for each in (regexp, *frames))


def test_each_frame_has_its_tier(node):
    tiers = {x.function.name: (x.tier, x.inlined) for x in _frames(node)[1:]}
    expected = dict.fromkeys(tiers, ("interpreter", False)) | {
        "inlinedTwice": ("turbofan", True),
        "inlinedOnce": ("turbofan", True),
        "turbofan": ("turbofan", False),
        "sparkplug": ("sparkplug", False),
    }
    if node not in _WITHOUT_MAGLEV:
        expected |= {"inlinedByMaglev": ("maglev", True), "maglev": ("maglev", False)}
    assert tiers == expected


def test_evaluated_code_has_a_file_of_its_own(node):
    files = {x.function.name: x.function.file for x in _frames(node)[1:]}
    assert re.fullmatch(r"<eval \w+>", files.pop("holder.withLongName.evaluated"))
    assert set(files.values()) == {"/app/program.js"}


def test_functions_are_found_when_their_closures_have_gone(node):
    stack = [
        type(x)(x.address, x.is_return, x.is_builtin, x.slots | {-16: 0}) for x in load(node).frames
    ]
    assert _frames(node, stack) == _frames(node)


def test_an_image_holds_nothing_of_the_machine_or_of_node(node):
    held = b"\0".join(data for _, data in load(node).pieces)
    assert set(re.findall(rb"(?:/[a-z][\w.-]{2,}){2,}", held)) == {b"/app/program.js"}
    assert not re.search(rb"node:|use strict|PATH=", held)
