from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from truestack.formats.v8_log import code_units, unescape
from truestack.formats.v8_log_reader import V8LogReader
from truestack.formats.v8_positions import position_rows
from truestack.pipeline.importing.from_v8_log import import_v8_log

LOG = b"""v8-version,13,6,233,17,-node.49,0
code-creation,Builtin,2,14823,0x7f00,1016,DeoptimizationEntry_Eager
script-source,85,/d.js,// \\xe9\\ud83d\\ude00 \\\\ \\x2C x\\nfunction leaf(o) { return o.x + 1; }
code-creation,JS,9,373232,0x8400,8,leaf /d.js:2:14,0x5d78,~
code-source-info,0x8400,85,26,49,C0O41C4O43C7O47,,
code-creation,JS,12,388072,0x9340,204,top /d.js:2:14,0x5e08,*'
code-source-info,0x9340,85,26,49,C11O26C25O41I1C77O43I0,F0O30FO35I0,S0x5d78
map-create,1,0x1
code-deopt,388168,384,0x9340,0,41,deopt-eager,</d.js:2:29> inlined at </d.js:2:18>,wrong map
code-move,0x8400,0x8500
sfi-move,0x5d78,0x6d78
tick,0x9360,388200,0,0x0,0,0x8504
"""


def read(*chunks):
    reader = V8LogReader()
    return [r for chunk in chunks for r in reader.feed(chunk)] + reader.finish(), reader


@given(st.lists(st.integers(0, len(LOG)), max_size=6))
def test_where_a_read_ends_makes_no_difference(cuts):
    bounds = [0, *sorted(cuts), len(LOG)]
    records, reader = read(*(LOG[a:b] for a, b in pairwise(bounds)))
    assert records == read(LOG)[0]
    assert (len(records), reader.oddities, reader.cut_short) == (11, {}, False)


@pytest.mark.parametrize("name", ["a,b", "two\nlines", "two\n\nbreaks", "a,\nb,x", "é😀", "0x1,~"])
def test_a_function_name_is_raw(name):
    line = f"code-creation,JS,9,1,0x10,8,{name} /d.js:1:1,0x20,~\ncode-move,0x10,0x30\n"
    (creation, _), reader = read(line.encode())
    assert (creation.name.decode(), creation.function) == (f"{name} /d.js:1:1", 0x20)
    assert not reader.oddities


def test_escapes():
    assert len(code_units(rb"\xe9\ud83d\ude00\\\x2C\n")) == 6
    assert unescape(rb"\xe9\ud83d\ude00\\\x2C\n") == "é😀\\,\n"
    assert unescape(rb"C:\Users\a.js") == r"C:\Users\a.js"


def test_what_a_later_v8_may_add_costs_one_warning_and_nothing_else():
    changed = LOG.replace(b",*'\n", b",!\n").replace(b"wrong map", b"wrong map,7") + b"novelty,1\n"
    profile = import_v8_log([changed])
    assert (len(profile.samples), profile.deopts[0].reason) == (1, "wrong map")
    (warning,) = profile.run.warnings
    assert all(part in warning for part in ("tier mark !", "extra column", "novelty"))


def test_a_function_that_ends_beyond_any_script_costs_only_its_line():
    profile = import_v8_log([LOG.replace(b",26,49,C0", b",26,18446744073709551615,C0")])
    assert len(profile.samples) == 1
    assert "malformed code-source-info" in profile.run.warnings[0]


FIELDS = st.sampled_from(
    [b"", b"-1", b"0x", b"9" * 30, b"0x" + b"f" * 20, b"C", b"F9O1I0", b"\\", b'"']
)


@given(st.lists(st.tuples(st.integers(0, 200), FIELDS | st.binary(max_size=6)), max_size=4))
def test_damaged_fields_never_stop_an_import(changes):
    fields = LOG.split(b",")
    for index, value in changes:
        fields[index % len(fields)] = value
    assert len(import_v8_log([b",".join(fields)]).samples) <= 1


@given(st.lists(st.tuples(*[st.integers(0, 10**10 - 1)] * 2, st.integers(-1, 99)), max_size=5))
def test_position_rows(rows):
    text = "".join(
        f"C{at}O{offset}" + f"I{inlined}" * (inlined >= 0) for at, offset, inlined in rows
    )
    assert list(zip(*position_rows(text.encode(), b"C"), strict=True)) == rows


@pytest.mark.parametrize(
    "damaged", [b"C7", b"C7O", b"C7O-", b"C7O5x", b"C7O5I", b"C7O" + b"9" * 11]
)
def test_a_damaged_position_is_unknown_and_spares_its_neighbours(damaged):
    rows = zip(*position_rows(b"C1O2" + damaged + b"C9O-1I3", b"C"), strict=True)
    assert list(rows) == [(1, 2, -1), (7, -1, -1), (9, -1, 3)]


@given(st.integers(0, 200))
def test_builtins_are_named_wherever_a_read_ends_among_them(cut):
    log = b"""v8-version,13,6
code-creation,Builtin,2,1,0x1200,100,MathMax
code-creation,Builtin,2,1,0x1000,100,MathAbs
code-creation,BytecodeHandler,0,1,0x1100,100,Star0
tick,0x1001,5,0,0x0,0
tick,0x1163,6,0,0x0,0
tick,0x1263,7,0,0x0,0
tick,0x1064,8,0,0x0,0
"""
    profile = import_v8_log([log[:cut], log[cut:]])
    leaves = [profile.stack(node)[-1].function.name for node in profile.samples["stack"]]
    assert leaves == ["MathAbs", "Star0Handler", "MathMax", "(unresolved function)"]
