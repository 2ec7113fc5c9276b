"""What check and dump make of the positions file beside a dump."""

import gzip
import json
import re

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support import dumps
from tests.support.command import truestack
from truestack.errors import FormatError
from truestack.tools.check import render
from truestack.tools.check.catalog import KINDS
from truestack.tools.check.run import check
from truestack.tools.dump_file import DumpFile
from truestack.tools.listing import listing

AT, LOADED = 0x1000, 5 * 10**9
DUMP = dumps.header() + b"".join(
    dumps.function(name, AT * index, index, time=LOADED) for index, name in enumerate("fg", 1)
)
HEAD = [
    {"format": "truestack-positions", "version": 1},
    {"type": "function", "id": 0, "name": "f"},
    {"type": "function", "id": 1, "name": "in\x1blined"},
]
CODE = {"type": "code", "index": 1, "function": 0, "tier": "top", "inlinings": [[1, 2, 3, -1]]}
CODE["positions"] = [[0, 1, None, -1], [10, 4, 5, 0]]
DEOPT = {"type": "deopt", "time": LOADED + 1, "index": 1, "function": 0, "kind": "eager"}
DEOPT |= {"reason": "overflow", "stack": [[1, 4, 5], [0, 2, 3]]}
FREE = {"type": "free", "time": LOADED + 2, "index": 1, "address": AT, "size": 21}


def lines(*records, head=HEAD):
    return "".join(f"{json.dumps(record)}\n" for record in (*head, *records)).encode()


SOUND = lines(CODE, DEOPT, {"type": "warning", "text": "Beware."}, FREE)
FAULTY = [
    ("positions-unusable", b""),
    ("positions-unusable", lines(head=[HEAD[0] | {"version": 2}])),
    ("positions-truncated", SOUND[:-9]),
    ("positions-truncated", SOUND[:9]),
    ("positions-damaged", lines() + b"{\n"),
    ("positions-damaged", lines(CODE | {"function": 9})),
    ("positions-damaged", lines(CODE | {"inlinings": [[9, 2, 3, -1]]})),
    ("positions-damaged", lines(CODE | {"positions": CODE["positions"][::-1]})),
    ("positions-index", lines(CODE | {"index": 9}, CODE)),
    ("positions-index", lines(CODE, CODE)),
    ("positions-range", lines(CODE | {"positions": [[AT, 1, 1, -1]]})),
    ("inlining-id", lines(CODE | {"inlinings": []})),
    ("inlining-id", lines(CODE | {"inlinings": [[1, 2, 3, 0]]})),
    ("positions-time", lines(FREE | {"time": LOADED // 1000})),
    ("positions-time", lines(DEOPT | {"time": 1_700_000_000 * 10**9})),
    ("free-address", lines(FREE | {"address": 2 * AT})),
    ("deopt-stack", lines(DEOPT | {"stack": DEOPT["stack"][::-1]})),
]


def write(tmp_path, positions, dump=DUMP):
    (tmp_path / "jit-7.positions").write_bytes(positions)
    (tmp_path / "jit-7.dump").write_bytes(dump)
    return tmp_path / "jit-7.dump"


def codes(path):
    return [finding.code for finding in check(DumpFile(path)).findings]


@pytest.mark.parametrize(("code", "positions"), FAULTY, ids=[code for code, _ in FAULTY])
def test_each_fault_is_found_alone(tmp_path, code, positions):
    assert codes(write(tmp_path, positions)) == [code]


def test_every_kind_is_tested():
    assert {code for code, _ in FAULTY} == {c for c, kind in KINDS.items() if kind.reader != "perf"}


def test_what_a_kill_a_fork_or_a_move_leaves_is_no_fault(tmp_path):
    inherited = DEOPT | {"index": 50}, FREE | {"index": 50}
    for positions in (SOUND, SOUND[:-1], lines(CODE, CODE | {"index": 3}), lines(*inherited)):
        assert codes(write(tmp_path, positions)) == []
    moved = DUMP + dumps.move(AT, 5 * AT, 21, 1)
    assert "free-address" not in codes(write(tmp_path, lines(FREE | {"address": 5 * AT}), moved))


def test_a_finding_names_the_line_and_truestack(tmp_path):
    output = truestack("check", write(tmp_path, lines(CODE, CODE)), status=1).stdout
    assert (
        "f: line 5 of jit-7.positions: the code index 1 is described again\n  In truest" in output
    )
    assert output.endswith("Read jit-7.positions: 2 code records, 0 deopts, 0 frees.\n")


def test_both_files_may_be_compressed(tmp_path):
    for name, content in ("dump", DUMP), ("positions", lines(CODE, CODE)):
        (tmp_path / f"jit-7.{name}.gz").write_bytes(gzip.compress(content))
    assert codes(tmp_path / "jit-7.dump.gz") == ["positions-index"]


def test_dump_shows_inlined_frames_at_their_instruction_and_lists_the_events(tmp_path):
    path = write(tmp_path, SOUND + b"{\n")
    output = truestack("dump", path).stdout
    assert re.search(r"dec rdi +in\\x1blined 4:5 < f 2:3\n", output)
    assert [line.strip() for line in output.partition("by line:\n")[2].splitlines()] == [
        "4  CODE  f  index 1  tier top  2 positions  1 inlining",
        r"5  DEOPT  f  index 1  eager: overflow  at in\x1blined 4:5 < f 2:3  time 5000000001",
        "6  WARNING  Beware.",
        "7  FREE  address 0x1000  size 21  index 1  time 5000000002",
        "8  DAMAGE  the line is not a well-formed record",
    ]
    assert "DEOPT" not in "".join(listing(DumpFile(path), name_part="g", with_code=False))


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_any_damage_gives_findings_and_a_listing(tmp_path, data):
    content = bytearray(SOUND)
    pieces = st.sampled_from((b"-1", b"9", b"0", b"[]", b"\n", b"\xff", b'"', b"1e99"))
    for at, piece in data.draw(st.lists(st.tuples(st.integers(0, len(SOUND)), pieces), max_size=3)):
        content[at : at + 1] = piece
    dump = DumpFile(write(tmp_path, content))
    json.dumps(render.as_json(check(dump)))
    assert all(line.isprintable() for line in listing(dump, name_part=None, with_code=True))


def test_a_positions_file_given_in_its_dumps_place_names_the_dump(tmp_path):
    (path := tmp_path / "jit-7.positions").write_bytes(SOUND)
    with pytest.raises(FormatError, match=r"is read with its dump, .*jit-7\.dump$"):
        DumpFile(path)
