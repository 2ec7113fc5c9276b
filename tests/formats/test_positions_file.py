import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from truestack.errors import FormatError
from truestack.formats.positions_file import CodeFreed, PositionsReader

HEADER = {"format": "truestack-positions", "version": 1}
RECORDS = [
    {"type": "script", "id": 1, "name": "a.x", "text": "é"},
    {"type": "function", "id": 1, "name": "outer", "script": 1, "line": 5, "column": 1},
    {"type": "function", "id": 2, "name": "inner", "kind": "python"},
    {
        "type": "code",
        "index": 9,
        "function": 1,
        "tier": "hot",
        "positions": [[2, 6, 3, -1], [8, 2, None, 0]],
        "inlinings": [[2, 7, 4, -1]],
    },
    {
        "type": "deopt",
        "time": 50,
        "index": 9,
        "function": 1,
        "kind": "eager",
        "reason": "overflow",
        "stack": [[2, 2, 9], [1, 7, 4]],
    },
    {"type": "free", "time": 60, "index": 9, "address": 4096, "size": 16},
]


def text(records, header=HEADER):
    return "".join(
        json.dumps(item, ensure_ascii=False) + "\n" for item in [header, *records]
    ).encode()


def read(data, step=2**20):
    reader = PositionsReader()
    records = [
        item for at in range(0, len(data), step) for item in reader.feed(data[at : at + step])
    ]
    return records + reader.finish(), reader.damage


def places(frames):
    return [function and (function.name, *function.locate(offset)) for function, offset in frames]


def test_records():
    (code, deopt, freed), damage = read(text(RECORDS))
    assert (code.code_index, code.tier, code.table.function.script) == (9, "hot", ("a.x", "é"))
    assert places(code.table.frames_at(0)) == [("outer", None, None)]
    assert places(code.table.frames_at(7)) == [("outer", 6, 3)]
    assert places(code.table.frames_at(8)) == [("inner", 2, None), ("outer", 7, 4)]
    assert places(deopt.stack) == [("inner", 2, 9), ("outer", 7, 4)]
    assert (freed, damage) == (CodeFreed(60, 9, 4096, 16), [])


@given(st.integers(1, 50))
def test_pieces_crlf_a_bom_and_no_last_line_feed_change_nothing(step):
    saved = b"\xef\xbb\xbf" + text(RECORDS).replace(b"\n", b"\r\n").rstrip()
    assert read(saved, step) == read(text(RECORDS))


def test_a_cut_file_keeps_its_whole_lines():
    data = text(RECORDS)
    whole, _ = read(data)
    for cut in range(len(data)):
        records, damage = read(data[:cut])
        assert records == whole[: max(0, (data[: cut + 1]).count(b"\n") - 4)]
        assert bool(damage) == (cut > 0 and b"\n" not in data[cut - 1 : cut + 1])


def test_new_types_and_keys_are_passed_over():
    extended = [{"type": "later"}, *({**item, "later": 1} for item in RECORDS)]
    assert read(text(extended)) == read(text(RECORDS))


def test_an_id_that_points_nowhere_is_reported_and_not_followed():
    code = {**RECORDS[3], "positions": [[0, 1, 1, 0], [4, 1, 1, 5]], "inlinings": [[77, 7, 4, -1]]}
    (found,), damage = read(text([*RECORDS[:3], code]))
    assert places(found.table.frames_at(0)) == [None, ("outer", 7, 4)]
    assert places(found.table.frames_at(4)) == [None, ("outer", None, None)]
    assert damage == [(5, "no function has the id 77")]


@pytest.mark.parametrize(
    ("header", "cause"), [({**HEADER, "version": 2}, "version 2"), ([], "not a positions file")]
)
def test_other_files_are_refused(header, cause):
    with pytest.raises(FormatError, match=cause):
        read(text(RECORDS, header))


JSON = st.recursive(
    st.none() | st.integers(-2, 2**70) | st.floats() | st.text(max_size=2),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=1), inner),
    max_leaves=8,
)


@given(st.data(), st.sampled_from(RECORDS), JSON)
def test_a_bad_line_costs_no_other(data, record, value):
    key = data.draw(st.sampled_from(sorted(record)))
    records, _ = read(text([*RECORDS[:3], {**record, key: value}, value, *RECORDS]))
    assert records[-3:] == read(text(RECORDS))[0]
