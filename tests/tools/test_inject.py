import re
import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support import dumps, machine, made_up_recording
from tests.support.command import truestack
from tests.support.injecting import perf
from truestack.arch import X86_64
from truestack.formats import cfi
from truestack.formats.eh_frame import Cie, Fde
from truestack.formats.perf_data import PerfData
from truestack.model.rules import Rule, Saved, Where
from truestack.tools.inject.cfi_encoder import encode, plain_preamble
from truestack.tools.inject.grouping import PAGE, Ranges
from truestack.tools.inject.run import inject

AT = 0x7F00_0000_0000


def injected(folder, records, samples, start=None, **options):
    dump = folder / "jit-7.dump"
    dump.write_bytes((dumps.header() if start is None else start) + b"".join(records))
    made_up_recording.write(folder / "perf.data", dump, samples, **options)
    with (folder / "jit.data").open("wb") as output:
        folders = {"input_folder": folder, "output_folder": folder}
        return inject(PerfData(folder / "perf.data"), output, **folders, notify=print)


def names(folder):
    return perf(folder, "script", "-i", "jit.data", "-F", "ip,sym").stdout.split()[1::2]


def readelf(*arguments):
    result = subprocess.run(
        [machine.program("readelf"), *arguments], capture_output=True, text=True
    )
    assert result.stderr == ""
    return result.stdout


def test_an_address_used_a_thousand_times_needs_files_only_for_what_ran(tmp_path):
    records = [dumps.function(f"f{n}", AT + n % 2, n, time=1000 + 10 * n) for n in range(1000)]
    summary = injected(tmp_path, records, [(1005 + 10 * n, AT + 10) for n in (0, 501, 999)])
    assert len(summary.files) == 3
    assert names(tmp_path) == ["f0", "f501", "f999"]


def test_new_code_hides_only_the_part_of_old_code_that_it_covers(tmp_path):
    records = [dumps.load("old", AT, bytes(4000), 1), dumps.function("new", AT + 99, 2, time=2000)]
    injected(tmp_path, records, [(1500, AT + 100), (2500, AT + 100), (2600, AT + 3000)])
    assert names(tmp_path) == ["old", "new", "old"]


def test_a_request_for_frame_pointers_is_not_counted_as_a_repair(tmp_path):
    code, request = dumps.body().code, dumps.unwinding(dumps.EMPTY_HEADER, mapped_size=0)
    records = [request, dumps.load("asks", AT, code, 1), dumps.load("silent", AT + 256, code, 2)]
    summary = injected(tmp_path, records, [(2000, AT), (2000, AT + 256)])
    assert summary.repairs == {"missing rules": 1}


@pytest.mark.parametrize("order", [1, -1], ids=["one CPU", "the later CPU first"])
def test_a_second_mapping_of_described_code_gets_its_names(tmp_path, order):
    copy = AT - 2**32
    mappings = [
        made_up_recording.mapping("/libv8.so", AT, 0x8000, time=10),
        made_up_recording.mapping("/libv8.so", copy, 0x1000, 0x2000, time=20),
    ]
    records = [dumps.function("builtin", AT + 0x2000, 1)]
    injected(tmp_path, records, [(2000, copy + 1)], others=mappings[::order])
    assert names(tmp_path) == ["builtin"]


def test_code_far_apart_gets_a_file_for_each_region(tmp_path):
    places = [AT, AT + 4096, AT + 2**33, 0x40_0000]
    records = [dumps.function(f"f{n}", place, n) for n, place in enumerate(places)]
    summary = injected(tmp_path, records, [(2000, place) for place in places])
    assert len(summary.files) == 3
    assert names(tmp_path) == ["f0", "f1", "f2", "f3"]


def test_a_second_mapping_of_a_library_gets_the_same_names(tmp_path):
    copy = AT - 2**32
    others = [
        made_up_recording.mapping("/lib/engine.so", AT, 0x9000),
        made_up_recording.mapping("/lib/engine.so", copy, 0x1000, 0x3000, time=500),
    ]
    samples = [(2000, AT + 0x3010), (2000, copy + 0x10)]
    injected(tmp_path, [dumps.function("builtin", AT + 0x3010, 1)], samples, others=others)
    assert names(tmp_path) == ["builtin", "builtin"]


def test_readelf_finds_each_fde_equal_to_its_symbol(tmp_path):
    code, program = dumps.body()
    two_sizes = dumps.unwinding(*dumps.tables(len(code) + 24, program))
    absolute = dumps.unwinding(*dumps.tables(len(code), program, absolute=AT + 21))
    records = [two_sizes, dumps.load("f", AT, code, 1), dumps.lines(AT + 21, [(0, 5), (10, 9)])]
    records += [absolute, dumps.load("g", AT + 21, code, 2), dumps.load("h", AT + 42, code, 3)]
    (path,) = injected(tmp_path, records, [(2000, AT + 50)]).files
    output = readelf("-a", "-W", "--debug-dump=frames,decodedline,info", path)
    symbols = re.findall(r": (\w{16}) +(\d+) FUNC", output)
    ranges = [(start, f"{int(start, 16) + int(size):016x}") for start, size in symbols]
    assert len(ranges) == 3
    assert re.findall(r"pc=(\w+)\.\.(\w+)", output) == ranges
    assert re.search(rf"source.toy +9 +{int(symbols[1][0], 16) + 10:#x}", output)


def test_aarch64_code_without_tables_gets_rules(tmp_path):
    code = bytes.fromhex("fe0f1ff8 00003fd6 fe0741f8 c0035fd6")  # str x30; blr x0; ldr x30; ret
    start = dumps.header(machine=183)
    (path,) = injected(tmp_path, [dumps.load("f", AT, code, 1)], [(2000, AT + 4)], start).files
    output = readelf("-h", "--debug-dump=frames-interp", path)
    assert "AArch64" in output
    assert re.findall(r"^\w{15}(\w) (sp\+\d+) +(\S+)", output, re.MULTILINE)[-3:] == [
        ("0", "sp+0", "r30"),
        ("4", "sp+16", "c-16"),
        ("c", "sp+0", "r30"),
    ]


def test_a_dump_is_found_beside_a_recording_that_was_moved(tmp_path):
    made_up_recording.write(tmp_path / "perf.data", "/gone/jit-7.dump", [(2000, AT)])
    assert "/gone/jit-7.dump is gone" in truestack("inject", "-o", "jit.data", cwd=tmp_path).stderr
    (tmp_path / "jit-7.dump").write_bytes(dumps.header() + dumps.function("f", AT, 1))
    truestack("inject", "-o", "jit.data", cwd=tmp_path)
    assert names(tmp_path) == ["f"]


@pytest.mark.parametrize("content", [b"", b"text", b"PERFILE2" + bytes(20)])
def test_bad_input_leaves_the_old_output(tmp_path, content):
    (tmp_path / "perf.data").write_bytes(content)
    (tmp_path / "jit.data").write_text("old")
    result = truestack("inject", "-o", "jit.data", cwd=tmp_path, status=1)
    assert re.fullmatch("truestack: cannot read perf.data: .+\n", result.stderr)
    assert (tmp_path / "jit.data").read_text() == "old"


def test_recordings_without_a_jit_keep_every_record(tmp_path):
    paths = sorted((machine.corpus() / "perf-data").iterdir())
    assert paths
    for path in paths:
        with (tmp_path / "copy.data").open("wb") as output:
            folders = {"input_folder": tmp_path, "output_folder": tmp_path}
            inject(PerfData(path), output, **folders, notify=print)
        before, after = PerfData(path), PerfData(tmp_path / "copy.data")
        assert b"".join(after.records()) == b"".join(before.records()), path.name
        assert (after.events, after.build_ids) == (before.events, before.build_ids), path.name


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_any_damage_to_a_dump_still_gives_a_recording(tmp_path, data):
    records = [dumps.lines(AT, [(0, 1), (10, 2)]), dumps.function("f", AT, 1)]
    records += [dumps.function("g", AT + 21, 2), dumps.move(AT, AT + 99, 21, 1)]
    content = bytearray(dumps.header() + b"".join(records))
    changes = st.tuples(st.integers(0, len(content) - 1), st.binary(min_size=1, max_size=8))
    for at, replacement in data.draw(st.lists(changes, min_size=1, max_size=4)):
        content[at : at + len(replacement)] = replacement
    injected(tmp_path, [], [(2000, AT + 10), (2000, AT + 30)], bytes(content))
    assert sum(len(batch.samples.rows) for batch in PerfData(tmp_path / "jit.data").batches()) == 2


_SAVED = st.one_of(
    st.tuples(st.sampled_from([Where.AT_CFA_OFFSET, Where.IS_CFA_OFFSET]), st.integers(-999, 999)),
    st.tuples(st.sampled_from([Where.AT_EXPRESSION, Where.IS_EXPRESSION]), st.just(b"\x77\x08")),
    st.sampled_from([(Where.IN_REGISTER, 200), (Where.UNDEFINED, 0)]),
)
_RULES = st.builds(
    lambda register, offset, saved: Rule(
        register, offset, tuple(Saved(number, *saved[number]) for number in sorted(saved))
    ),
    st.integers(0, 16),
    st.integers(-999, 999),
    st.dictionaries(st.integers(0, 150), _SAVED, max_size=3),
)


@given(st.dictionaries(st.integers(0, 10**6), _RULES, min_size=1, max_size=6))
def test_encoded_rules_read_back(rules):
    rows = tuple(sorted(rules.items()))
    preamble = plain_preamble(X86_64)
    cie = Cie(0, "zR", *preamble[:3], 0x1B, preamble.instructions)
    decoded = cfi.rows(Fde(0, 0, 2**30, cie, encode(rows, 2**30), 0))
    for offset, rule in rows:
        assert [found for at, found in decoded if at <= offset][-1] == rule


@given(st.lists(st.tuples(st.integers(1, 40), st.integers(1, 4)), max_size=12), st.integers(1, 3))
def test_room_is_the_highest_that_is_free(taken, pages):
    ranges = Ranges((start * PAGE, (start + size) * PAGE - 1) for start, size in taken)
    used = {start + page for start, size in taken for page in range(size)}
    free = [at for at in range(5, 41 - pages) if used.isdisjoint(range(at, at + pages))]
    expected = max(free) * PAGE if free else None
    assert ranges.room_below(40 * PAGE, pages * PAGE, 5 * PAGE) == expected


def test_the_recording_is_not_written_over(tmp_path):
    injected(tmp_path, [dumps.function("f", AT, 1, time=1000)], [(1005, AT + 10)])
    recording = (tmp_path / "perf.data").read_bytes()
    assert "being read" in truestack("inject", "-o", "perf.data", status=1, cwd=tmp_path).stderr
    assert (tmp_path / "perf.data").read_bytes() == recording
