import csv
import itertools
import os
import struct
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import machine
from truestack.errors import FormatError
from truestack.formats import cfi
from truestack.formats.jitdump import (
    Close,
    DebugInfo,
    LineRow,
    Load,
    Move,
    Unknown,
    Unwinding,
)
from truestack.formats.jitdump_reader import JitdumpReader

HEADER = struct.pack("<6I2Q", 0x4A695444, 1, 40, 62, 0xDEADBEEF, 7, 1, 0)
START = 5 * 10**12


def record(kind, payload, time=START):
    return struct.pack("<IIQ", kind, 16 + len(payload), time) + payload


def load(index, time=START, padding=b""):
    fields = struct.pack("<II4Q", 7, 8, 0x1000 * index, 0x1000 * index, 4, index)
    return record(0, fields + b"f%d\0" % index + padding + b"\x90\x90\x90\xc3", time)


def lines(*rows, time=START):
    data = b"".join(struct.pack("<QII", *row[:3]) + row[3] + b"\0" for row in rows)
    return record(2, struct.pack("<QQ", rows[0][0], len(rows)) + data, time)


PIECES = [
    piece
    for index in range(1, 7)
    for piece in (
        lines((0x1000 * index, 3, 1, b"a.js"), time=START + 30 * index),
        record(4, struct.pack("<3Q", 20, 20, 0) + b"\1\x1b\3\x3b" + bytes(16), START + 30 * index),
        load(index, START + 30 * index + 1),
    )
]
DUMP = HEADER + b"".join(PIECES)


def read(data, step=None):
    reader, step = JitdumpReader(), step or len(data) or 1
    records = [
        item for at in range(0, len(data), step) for item in reader.feed(data[at : at + step])
    ]
    return reader, records + reader.finish()


def contents(data, records):
    return [data[item.offset : item.offset + item.length] for item in records]


def test_every_kind_of_record():
    move = record(1, struct.pack("<II5Q", 7, 8, 0x9000, 0x1000, 0x9000, 4, 1))
    reader, records = read(
        HEADER + b"".join(PIECES[:3]) + move + record(99, b"new") + record(3, b"")
    )
    assert [type(item) for item in records] == [DebugInfo, Unwinding, Load, Move, Unknown, Close]
    _, unwinding, code, moved, unknown, _ = records
    assert (code.name, code.address, code.code, code.tid) == ("f1", 0x1000, b"\x90\x90\x90\xc3", 8)
    assert (moved.old_address, moved.new_address, moved.code_index) == (0x1000, 0x9000, 1)
    assert unwinding.section(code) is None
    assert (unknown.id, reader.header.pid, reader.damage) == (99, 7, [])


def test_a_longer_header_and_padding_are_passed_over():
    header = HEADER[:8] + struct.pack("<I", 128) + HEADER[12:] + bytes(88)
    _, (code,) = read(header + load(1, padding=bytes(5)), step=7)
    assert (code.code, code.padding) == (b"\x90\x90\x90\xc3", bytes(5))


def test_line_rows_survive_nuls_in_a_name_and_repeat_a_name():
    base = 0x7F12_3456_0000
    rows = [(base, 1, 2, b"\1\0\0x.js"), (base + 4, 3, 0, b"b.js"), (base + 9, 4, 0, b"\xff")]
    _, (table,) = read(HEADER + lines(*rows))
    assert table.rows() == [
        LineRow(base, 1, 2, "\1\0\0x.js"),
        LineRow(base + 4, 3, 0, "b.js"),
        LineRow(base + 9, 4, 0, "b.js"),
    ]


@pytest.mark.parametrize(
    ("data", "cause"), [(b"\x7fELF", "not a jitdump"), (b"JiTD", "big-endian")]
)
def test_other_files_are_refused(data, cause):
    with pytest.raises(FormatError, match=cause):
        read(data + bytes(60))


def test_a_record_is_given_as_soon_as_it_is_whole():
    reader = JitdumpReader()
    assert reader.feed(HEADER) == []
    for piece in PIECES:
        assert reader.feed(piece[:-1]) == []
        assert len(reader.feed(piece[-1:])) == 1


def test_a_dump_cut_anywhere_gives_its_whole_records_and_the_place():
    ends = [len(HEADER) + len(b"".join(PIECES[:count])) for count in range(len(PIECES) + 1)]
    for cut in range(len(DUMP) + 1):
        reader, records = read(DUMP[:cut])
        whole = [end for end in ends if end <= cut]
        assert contents(DUMP, records) == PIECES[: max(0, len(whole) - 1)]
        last = max(whole, default=0)
        assert reader.damage == ([] if cut in ends else [(last, cut - last, "cut")])


@given(st.integers(0, len(PIECES)), st.binary(min_size=1, max_size=200), st.integers(1, 300))
def test_junk_between_records_costs_none(place, junk, step):
    before, junk = HEADER + b"".join(PIECES[:place]), b"\xee" * 4 + junk
    data = before + junk + b"".join(PIECES[place:])
    reader, records = read(data, step)
    assert contents(data, records) == PIECES
    assert [damage[:2] for damage in reader.damage] == [(len(before), len(junk))]


@given(
    st.integers(0, len(PIECES) - 1), st.integers(0, 55), st.integers(0, 9), st.binary(max_size=9)
)
def test_damage_inside_a_record_costs_no_other(victim, at, removed, inserted):
    pieces = PIECES.copy()
    pieces[victim] = pieces[victim][:at] + inserted + pieces[victim][at + removed :]
    data = HEADER + b"".join(pieces)
    found = contents(data, read(data)[1])
    assert set(found) >= {*PIECES[:victim], *PIECES[victim + 1 :]}


@pytest.mark.parametrize("length", [0, 15, 70, 100, 4000, 2**20, 2**31])
@pytest.mark.parametrize("victim", [3, 4, 5])
def test_a_false_length_costs_no_other_record(victim, length):
    pieces = PIECES.copy()
    pieces[victim] = pieces[victim][:4] + struct.pack("<I", length) + pieces[victim][8:]
    data = HEADER + b"".join(pieces)
    reader, records = read(data)
    offset = DUMP.index(PIECES[victim])
    others = [item for item in records if item.offset != offset]
    assert contents(data, others) == PIECES[:victim] + PIECES[victim + 1 :]
    assert reader.damage == [(offset, len(PIECES[victim]), "junk")]


def test_a_buffer_written_twice_gives_each_record_once():
    flushed = len(HEADER) + len(b"".join(PIECES[:12]))
    for start in range(flushed - len(b"".join(PIECES[6:12]))):
        data = DUMP[:flushed] + DUMP[start:]
        reader, records = read(data, step=64)
        assert contents(data, records) == PIECES, start
        assert reader.damage == [(flushed, flushed - start, "repeat")]


@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=40), max_size=12), st.integers(1, 99))
def test_every_byte_is_a_record_or_damage(parts, step):
    data = HEADER + b"".join(parts)
    reader, records = read(data, step)
    covered = set(range(len(HEADER)))
    for item in (*records, *reader.damage):
        covered.update(range(item.offset, item.offset + item.length))
        if isinstance(item, DebugInfo):
            assert len(item.rows()) <= item.row_count
    assert covered == set(range(len(data)))


def test_corpus():
    with open(machine.corpus() / "expected.tsv", newline="") as file:
        rows = [r for r in csv.DictReader(file, delimiter="\t") if r["file"].startswith("jitdump/")]
    assert rows
    for row in rows:
        reader, records = read((machine.corpus() / row["file"]).read_bytes(), step=4096)
        if row["measure"] == "loads":
            assert sum(isinstance(item, Load) for item in records) == int(row["value"])
        assert bool(reader.damage) == ("partial" in row["file"])


def test_node_tables_start_at_their_code(tmp_path):
    script = "function f(n){return n<2?n:f(n-1)+f(n-2)} f(32)"
    flags = ["--perf-prof", "--perf-prof-unwinding-info", "--no-concurrent-recompilation"]
    subprocess.run([machine.node(), *flags, "-e", script], cwd=tmp_path, check=True)
    (path,) = tmp_path.glob("jit-*.dump")
    reader, records = read(path.read_bytes(), step=2**16)
    assert reader.damage == []
    assert all(len(r.rows()) == r.row_count for r in records if isinstance(r, DebugInfo))
    described = [
        (section, code)
        for tables, code in itertools.pairwise(records)
        if isinstance(tables, Unwinding) and (section := tables.section(code))
    ]
    assert described, "TurboFan's code has unwinding tables when V8 is asked for them"
    for section, code in described:
        (fde,) = section.fdes()
        assert cfi.rows(fde)[0][0] == code.address


FORKING = """
import os
print(os.getpid(), flush=True)
def before_the_fork(): pass
def after_the_fork(): pass
before_the_fork()
if (child := os.fork()) == 0:
    os._exit(0)
os.waitpid(child, 0)
after_the_fork()
print(child)
"""


@pytest.mark.parametrize("version", ["3.13", "3.14"])
def test_cpython_dump_is_read_past_a_fork(version):
    command = [machine.python(version), "-X", "perf_jit", "-c", FORKING]
    paths = [Path(f"/tmp/jit-{int(pid)}.dump") for pid in subprocess.check_output(command).split()]
    data = paths[0].read_bytes()
    for path in filter(os.path.exists, paths):
        path.unlink()
    reader, records = read(data, step=4096)
    loads = [item for item in records if isinstance(item, Load)]
    assert len({item.code_index for item in loads}) == len(loads)
    assert sum("_the_fork" in item.name for item in loads) == 2
    # A CPython that has mended its fork leaves no damage.
    assert bool(reader.damage) == (sum(item.length for item in records) + 40 < len(data))
    assert all(damage.kind != "cut" for damage in reader.damage)
