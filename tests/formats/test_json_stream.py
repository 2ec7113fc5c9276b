"""The streaming reader, against the standard library's."""

import json
from itertools import repeat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from truestack.errors import FormatError
from truestack.formats import json_stream
from truestack.formats.json_stream import OPENED, JsonStream

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3)
    ),
    max_leaves=6,
)


def items(pieces):
    stream = JsonStream(pieces)
    return [value for _, value in stream.values("/a/*") if value is not OPENED], stream.is_cut


def in_pieces(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


@given(VALUES, st.lists(VALUES, max_size=4), st.integers(1, 9), st.data())
def test_any_start_in_any_pieces_gives_the_whole_items(skipped, wanted, size, data):
    text = json.dumps({"b": skipped, "a/*": skipped, "a": wanted})
    assert items(in_pieces(text, size)) == (wanted, False)
    found, is_cut = items(in_pieces(text[: data.draw(st.integers(0, len(text) - 1))], size))
    assert (found, is_cut) == (wanted[: len(found)], True)


def test_a_number_that_may_have_lost_digits_is_left_out():
    assert items(['{"a": [1, 23']) == ([1], True)


def test_damage_ends_the_document():
    assert items(['{"a": [1, 2, ?, 4]}']) == ([1, 2], True)
    assert items(['{"a": [1]} and more']) == ([1], False)


@pytest.mark.parametrize("size", [1, 3, 100])
def test_half_of_a_surrogate_pair_is_replaced(size):
    text = json.dumps({"a": ["x\ud83dy", "\ude00", "\U0001f600", "\\ud83d"]})
    assert items(in_pieces(text, size)) == (["x?y", "?", "\U0001f600", "\\ud83d"], False)


@pytest.mark.parametrize("start", ['{"a": [', '{"b": ['])
def test_endless_nesting_is_refused(start):
    def endless():
        yield start
        yield from repeat("[0," * 100)

    with pytest.raises(FormatError, match="limit of 200 levels"):
        items(endless())


def test_an_endless_value_is_refused(monkeypatch):
    monkeypatch.setattr(json_stream, "MAX_LINE_CHARACTERS", 1 << 20)
    with pytest.raises(FormatError, match="limit of 1 MiB"):
        items(repeat("1" * 4096))
