import gzip
import json
import re
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support import dumps
from tests.support.command import truestack
from tests.support.dumps import Body, function, header, lines, load, record, tables, unwinding
from truestack.errors import FormatError
from truestack.tools.check import render
from truestack.tools.check.catalog import KINDS
from truestack.tools.check.run import check
from truestack.tools.dump_file import DumpFile
from truestack.tools.listing import listing

AT = 0x7F00_0000_1000
CODE, CFI = dumps.body()
SIZE = len(CODE)
FRAME, HDR = tables(SIZE, CFI)
FRAME_AFTER_HDR = tables(SIZE, CFI, alignment=24 + len(HDR))[0]
F = function("f", AT, 1)
G = function("g", AT + 256, 2)
LOAD_F = load("f", AT, CODE, 1)
ROWS = [(0, 1), (1, 2), (5, 3), (10, 4), (15, 5), (SIZE, 5)]


def with_tables(*parts, **sizes):
    return header() + unwinding(*parts, **sizes) + LOAD_F


def shaped(code, cfi):
    return header() + function("f", AT, 1, Body(bytes.fromhex(code), bytes.fromhex(cfi)))


def on_aarch64(cfi):
    """stp x29, x30, [sp, #-16]!; mov x29, sp; blr x0; ldp x29, x30, [sp], #16; ret"""
    code = bytes.fromhex("fd7bbfa9 fd030091 00003fd6 fd7bc1a8 c0035fd6")
    parts = tables(len(code), bytes.fromhex(cfi), cie=dumps.AARCH64_CIE)
    return header(machine=183) + unwinding(*parts) + load("f", AT, code, 1)


def run(tmp_path, content, name="jit-7.dump", **options):
    (tmp_path / name).write_bytes(content)
    return check(DumpFile(tmp_path / name), **options)


def codes(result):
    return [f"{finding.code} {finding.severity}" for finding in result.findings]


FAULTY = [
    ("empty-dump error", b""),
    ("empty-dump error", header()[:20]),
    ("file-name warning", header(pid=8)),
    ("header-version error", header(version=2) + F),
    ("header-size error", header(size=48) + F),
    ("header-flags error", header(flags=4) + F),
    ("header-machine note", header(machine=0) + F),
    ("cycle-counter warning", header(flags=1) + F),
    ("truncated warning", header() + F + G[:-5]),
    ("damaged error", header() + F + b"\xff" * 50 + function("g", AT + 256, 2, time=2000)),
    ("fork-repeat error", header() + F + F[30:] + function("g", AT + 256, 2, time=2000)),
    ("unknown-record warning", header() + F + record(9, bytes(8)) + G),
    ("empty-record error", header() + F + record(3, b"") + G),
    ("wall-clock error", header() + function("f", AT, 1, time=1_700_000_000 * 10**9)),
    ("pid-mismatch error", header() + function("f", AT, 1, pid=8)),
    ("pid-mismatch warning", header() + F + function("g", AT + 256, 2, pid=8)),
    ("load-padding error", header() + function("f", AT, 1, padding=bytes(3))),
    ("duplicate-index error", header() + F + function("g", AT + 256, 1)),
    ("move-unknown error", header() + F + dumps.move(AT, AT + 512, SIZE, 9)),
    ("move-unwinding warning", header() + F + dumps.move(AT, AT + 512, SIZE, 1)),
    ("orphan-record warning", header() + F + unwinding(FRAME, HDR)),
    ("orphan-record warning", header() + lines(AT + 4096, ROWS) + F),
    ("blank-code warning", header() + function("f", AT, 1, Body(bytes(SIZE), CFI))),
    ("blank-code warning", header() + function("f", AT, 1, Body(b"\xcc" * SIZE, CFI))),
    ("no-frame-pointer warning", with_tables(dumps.EMPTY_HEADER, mapped_size=0)),
    ("no-unwinding warning", header() + LOAD_F),
    ("unwinding-order error", header() + LOAD_F + unwinding(FRAME, HDR)),
    ("unwinding-order error", header() + LOAD_F + unwinding(FRAME, HDR) + G),
    ("eh-frame-hdr-order error", with_tables(HDR, FRAME)),
    ("eh-frame-hdr-order error", with_tables(HDR, FRAME_AFTER_HDR)),
    ("eh-frame-hdr-missing error", with_tables(FRAME, header_size=0)),
    ("eh-frame-hdr-missing error", with_tables(FRAME, HDR, header_size=0)),
    ("eh-frame-hdr-table error", with_tables(FRAME, dumps.EMPTY_HEADER)),
    ("eh-frame-hdr-table error", with_tables(FRAME, b"\x01\x1b\xff\xff" + HDR[4:8], header_size=8)),
    ("eh-frame-hdr-table error", with_tables(FRAME, HDR[:12] + bytes(4) + HDR[16:])),
    ("eh-frame-hdr-table error", with_tables(FRAME, HDR[:16] + bytes(4))),
    ("mapped-size error", with_tables(FRAME, HDR, mapped_size=0)),
    ("mapped-size error", with_tables(FRAME, HDR, mapped_size=len(FRAME))),
    ("tables-overlap error", header() + F + function("g", AT + 24 + len(FRAME) + 12, 2)),
    ("tables-overlap error", header() + F + function("g", AT - SIZE, 2)),
    ("address-reuse warning", header() + F + function("g", AT, 2, dumps.body(32))),
    ("address-reuse warning", header() + F + G + function("h", AT, 3) + function("i", AT + 264, 4)),
    ("address-reuse warning", header() + F + function("g", AT - 8, 2)),
    ("fde-range error", with_tables(*tables(SIZE + 24, CFI))),
    ("fde-range error", with_tables(*tables(SIZE + 1, CFI))),
    ("fde-range error", with_tables(*tables(SIZE, CFI, alignment=16))),
    ("fde-range error", header() + unwinding(FRAME, HDR) + load("f", AT, CODE + bytes(4), 1)),
    ("fde-range note", header() + unwinding(FRAME, HDR) + load("f", AT, CODE + bytes(3), 1)),
    ("fde-absolute warning", with_tables(*tables(SIZE, CFI, absolute=AT))),
    ("cfi-invalid error", with_tables(*tables(SIZE, b"\x3f"))),
    ("cfi-invalid error", with_tables(*tables(SIZE, b"", cie=dumps.AARCH64_CIE))),
    ("cfi-past-end warning", with_tables(*tables(SIZE, CFI + b"\x48\x0e\x10"))),
    (
        "cfi-mismatch error",
        with_tables(*tables(SIZE, CFI.replace(b"\x44", b"\x49").replace(b"\x4e", b"\x49"))),
    ),
    ("cfi-mismatch error", shaped("53 5b c3", "")),
    ("cfi-mismatch error", shaped("50 ffd0 58 c3", "41 0e10 42 0e08")),
    ("cfi-mismatch error", shaped("55 4889e5 5d c3", "41 0e10 8602 43 0d06")),
    ("cfi-mismatch error", on_aarch64("41 0e10 9d02 9e01 42 0e00 dd de")),
    ("cfi-mismatch error", on_aarch64("41 0e10 9d02 43 0e00 dd")),
    ("cfi-frame-pointer warning", with_tables(*tables(SIZE, CFI.replace(b"\x86\x02", b"")))),
    ("cfi-entry warning", shaped("5b c3", "0e10 41 0e08")),
    ("false-code note", shaped("53 90 90", "")),
    ("line-bias warning", header() + lines(AT, [(at + 64, line) for at, line in ROWS]) + F),
    ("line-bias warning", header() + lines(AT, [(at + 128, line) for at, line in ROWS]) + F),
    ("line-order warning", header() + F + lines(AT, ROWS)),
    ("line-range warning", header() + lines(AT, [(0, 1), (500, 2)]) + F),
    ("line-boundary warning", header() + lines(AT, [(2, 1), (3, 2), (6, 3), (SIZE, 3)]) + F),
    ("line-end note", header() + lines(AT, ROWS[:-1]) + F),
    ("line-damaged warning", header() + lines(AT, ROWS, b"\xfe\x01\0\0junk") + F),
]

SOUND = {
    "no code": header(),
    "plain": header() + lines(AT, ROWS) + F + G + record(3, b""),
    "close with a payload": header() + F + record(3, bytes(8)) + G,
    "frame pointers": header()
    + unwinding(dumps.EMPTY_HEADER, mapped_size=0)
    + load("f", AT, bytes.fromhex("55 4889e5 ffd0 5d c3"), 1),
    "larger mapping": with_tables(FRAME, HDR, mapped_size=200),
    "least gap": header() + F + function("g", AT + 24 + len(FRAME) + 20, 2),
    "reused address with the same rules": header()
    + F
    + G
    + function("h", AT, 3)
    + function("i", AT + 256, 4),
    "time 0": header() + function("f", AT, 1, time=0),
    "rule of a popped register stays": shaped("55 4889e5 5d c3", "41 0e10 8602 43 0d06 41 0c0708"),
    "callee pops": shaped("50 ffd0 c3", "41 0e10 42 0e08"),
    "callee never returns": shaped("7403 50 ffd0 c3", "43 0e10 42 0e08"),
    "data after a call": shaped("50 ffd0 53 53 06", "41 0e10"),
    "data after a return": shaped("c3 53 53 53", ""),
    "realigned stack": shaped("55 4889e5 4883e4e0 ffd0 c9 c3", "41 0e10 8602 43 0d06 47 0c0708"),
    "aarch64": on_aarch64("41 0e10 9d02 9e01 43 0e00 dd de"),
}


@pytest.mark.parametrize(("expected", "content"), FAULTY, ids=[code for code, _ in FAULTY])
def test_a_fault_gives_its_finding_and_no_other(tmp_path, expected, content):
    assert codes(run(tmp_path, content)) == [expected]


@pytest.mark.parametrize("case", SOUND)
def test_a_sound_dump_gives_no_finding(tmp_path, case):
    assert codes(run(tmp_path, SOUND[case])) == []


def test_every_kind_is_tested_and_documented():
    assert {expected.split()[0] for expected, _ in FAULTY} == {
        code for code, kind in KINDS.items() if kind.reader == "perf"
    }
    page = (Path(__file__).parents[2] / "docs/findings.md").read_text()
    rows = re.findall(r"^\| `([a-z-]+)` \| (\w+) \| .+ \| (.+) \| (.+) \|$", page, re.MULTILINE)
    assert rows == [(code, *kind[:3]) for code, kind in KINDS.items()]


def test_microseconds_of_the_wall_clock_are_told_from_uptime(tmp_path):
    now = time.time_ns() // 1000
    assert codes(run(tmp_path, header() + function("f", AT, 1, time=now))) == ["wall-clock error"]
    assert codes(run(tmp_path, header() + function("f", AT, 1, time=now - 10**12))) == []


def test_late_tables_of_equal_functions_are_all_found(tmp_path):
    late = [load(f"f{n}", AT + 256 * n, CODE, n) + unwinding(FRAME, HDR) for n in range(5)]
    (finding,) = run(tmp_path, header() + b"".join(late)).findings
    assert (finding.code, finding.count) == ("unwinding-order", 5)


def test_a_name_that_perf_ignores(tmp_path):
    assert codes(run(tmp_path, header() + F, "jit-7-1.dump")) == ["file-name warning"]
    assert codes(run(tmp_path, header() + F, "my copy")) == ["file-name note"]


def test_coverage_counts_only_what_was_compared(tmp_path):
    coverage = run(tmp_path, SOUND["data after a return"]).coverage
    assert (coverage.bytes, coverage.compared_bytes, coverage.compared_instructions) == (4, 1, 1)


def test_a_budget_samples_the_whole_dump_and_says_so(tmp_path):
    wrong = [Body(b"\x53\xc3" + bytes([n]), b"") for n in range(100)]
    content = header() + b"".join(function(str(n), AT + 256 * n, n, wrong[n]) for n in range(100))
    result = run(tmp_path, content, code_budget=2000)
    assert result.coverage.followed_functions == result.findings[0].count == 10
    assert int(result.findings[0].examples[-1].function) > 80
    assert "--code all" in list(render.as_text(result))[-1]


def test_json_groups_the_findings_of_a_kind(tmp_path):
    two_sizes = unwinding(*tables(SIZE + 24, CFI))
    path = tmp_path / "jit-7.dump.gz"
    loads = two_sizes + LOAD_F + two_sizes + load("g", AT + 256, CODE, 2)
    path.write_bytes(gzip.compress(header() + loads))
    report = json.loads(truestack("check", path, "--json", status=1).stdout)
    (finding,) = report["findings"]
    assert (report["loads"], finding["count"]) == (2, 2)
    assert [finding[key] for key in ("code", "severity", "function")] == ["fde-range", "error", "f"]
    assert "made for 45 bytes" in finding["message"]
    assert [example["function"] for example in finding["examples"]] == ["f", "g"]


def test_warnings_do_not_fail_and_names_stay_text(tmp_path):
    (tmp_path / "jit-7.dump").write_bytes(header() + load("a\x1b[2J\nb", AT, CODE, 1) + G[:9])
    output = truestack("check", tmp_path / "jit-7.dump").stdout
    assert r"a\x1b[2J\nb: it has no unwinding record" in output
    assert "at offset 125, 9 bytes" in output


@pytest.mark.parametrize("name", ["missing", "text", "folder"])
def test_what_is_no_jitdump_exits_with_2(tmp_path, name):
    (tmp_path / "text").write_text("hello")
    (tmp_path / "folder").mkdir()
    result = truestack("check", tmp_path / name, status=2)
    assert re.fullmatch(f"truestack: cannot read .*{name}: .+\n", result.stderr)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_any_damage_gives_findings_and_a_listing(tmp_path, data):
    content = bytearray(SOUND["plain"])
    changes = st.tuples(st.integers(0, len(content) - 1), st.binary(min_size=1, max_size=4))
    for at, replacement in data.draw(st.lists(changes, min_size=1, max_size=4)):
        content[at : at + len(replacement)] = replacement
    if not content.startswith(b"DTiJ"):
        with pytest.raises(FormatError):
            run(tmp_path, content)
        return
    json.dumps(render.as_json(run(tmp_path, content)))
    shown = listing(DumpFile(tmp_path / "jit-7.dump"), name_part=None, with_code=True)
    assert all(line.isprintable() for line in shown)
