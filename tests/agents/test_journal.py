"""The reader of the file that holds V8's logs."""

import struct
from itertools import groupby

import pytest
from hypothesis import given
from hypothesis import strategies as st

from truestack.errors import FormatError
from truestack.runtimes.v8.journal import Flag, JournalReader, LogClosed, LogOpened, Text


def frame(log, text):
    return struct.pack("<II", len(text), log) + text


def read(*chunks):
    reader = JournalReader()
    return [entry for chunk in chunks for entry in reader.feed(chunk)]


def joined(texts):
    return [(log, b"".join(t for _, t in run)) for log, run in groupby(texts, lambda t: t[0])]


def test_notes_and_texts_keep_their_order():
    frames = [(0, b"set --a"), (0, b"lacks --b"), (0, b"opened 1 55"), (1, b"x"), (1, b"y")]
    data = b"".join(frame(*each) for each in [*frames, (0, b"closed 1 66")])
    flags = [Flag("--a", True), Flag("--b", False)]
    assert read(data) == [*flags, LogOpened(1, 55), Text(1, b"xy"), LogClosed(1)]


@given(st.lists(st.tuples(st.integers(1, 3), st.binary(min_size=1))), st.data())
def test_any_pieces_and_any_cut_give_the_whole_frames(texts, data):
    whole = b"".join(frame(*each) for each in texts)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(whole)))))
    pieces = [whole[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    assert joined(read(*pieces, frame(1, b"cut short")[:-1])) == joined(texts)


@pytest.mark.parametrize("damage", [b"code-creation,", bytes(8), frame(0, b"opened x y")])
def test_what_precedes_damage_is_kept(damage):
    entries = JournalReader().feed(frame(1, b"whole") + damage)
    assert next(entries) == Text(1, b"whole")
    with pytest.raises(FormatError):
        next(entries)
